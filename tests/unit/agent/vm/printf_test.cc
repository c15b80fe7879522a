#include "agent/vm/printf.h"

#include <gtest/gtest.h>

#include <vector>

namespace boardtap::agent {
namespace {

using namespace std::string_literals;

Value value(int64_t number) { return {number, ""}; }
Value value(const std::string& text) { return {0, text}; }

template <class... Arguments>
std::string print(const char* text, Arguments... arguments) {
  const std::vector<Value> values{value(arguments)...};
  return render(*wire::parse_format(text), values.data());
}

TEST(Printf, WritesEveryBase) {
  EXPECT_EQ(print("%d %i %u", INT64_MIN, -1, -1), "-9223372036854775808 -1 18446744073709551615");
  EXPECT_EQ(print("%x %X %o %p", -1, 0xbeef, 8, 0x1234abcd), "ffffffffffffffff BEEF 10 0x1234abcd");
}

TEST(Printf, PrefixesEvenZero) {
  EXPECT_EQ(print("%#o %#x %#X %#d %#u", 1, 2, 3, 4, 5), "01 0x2 0X3 4 5");
  EXPECT_EQ(print("%#x %p", 0, 0), "0x0 0x0");
}

TEST(Printf, PutsZerosAfterTheSignAndSpacesBeforeIt) {
  EXPECT_EQ(print("[%05d][%5d][%-5d][%-05d]", -42, -42, -42, -42), "[-0042][  -42][-42  ][-42  ]");
  EXPECT_EQ(print("[%#06x][%#6x][%+d][% d][%+u]", 255, 255, 0, 7, 7),
            "[0x00ff][  0xff][+0][ 7][7]");
}

TEST(Printf, TakesPrecisionAsTheFewestDigitsOrTheMostCharacters) {
  EXPECT_EQ(print("[%.4d][%7.4d][%.1d][%.0d][%.d]", -5, 5, 123, 0, 9),
            "[-0005][   0005][123][][9]");
  EXPECT_EQ(print("[%.2s][%5.2s][%-5.9s][%.s]", "abc", "abc", "abc", "abc"),
            "[ab][   ab][abc  ][]");
}

TEST(Printf, TakesSizesFromArguments) {
  EXPECT_EQ(print("[%*d][%*d][%*.*s][%.*s]", 3, 1, -3, 1, 4, 2, "abc", -1, "abc"),
            "[  1][1  ][  ab][abc]");
  EXPECT_EQ(print("%*d", INT64_MIN, 1).size(), size_t{wire::kMaxFieldWidth});
  EXPECT_EQ(print("%.*d", INT64_MAX, 1).size(), size_t{wire::kMaxFieldWidth});
}

TEST(Printf, WritesCharacters) {
  EXPECT_EQ(print("%c%3c%c", 'a', 0x100 + 'b', 0), "a  b\0"s);
  EXPECT_EQ(print("%#c %#c %#c %#c %#3c", 0, 9, 42, 255, 10), "\\000 \\t * \\377  \\n");
}

TEST(Printf, WritesBinaryLowByteFirst) {
  EXPECT_EQ(print("%1b%2b%4b", 0x161, 0x6362, 0x67666564), "abcdefg");
  EXPECT_EQ(print("%b", 0xc0dedbad), "\xad\xdb\xde\xc0\0\0\0\0"s);
}

}  // namespace
}  // namespace boardtap::agent
