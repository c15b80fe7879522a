#include "agent/vm/text.h"

#include <gtest/gtest.h>

#include "wire/runtime/errno_names.h"

namespace boardtap::agent {
namespace {

TEST(Text, EscapesWithoutSplittingAnEscape) {
  EXPECT_EQ(escape("a\"\\\n\x01\xff", 99, false), R"(a\"\\\n\001\377)");
  EXPECT_EQ(escape("ab\x01", 5, false), "ab");
}

TEST(Text, MarksAQuotedStringThatWasCut) {
  EXPECT_EQ(escape("abcdef", 8, true), "\"abcdef\"");
  EXPECT_EQ(escape("abcdefg", 8, true), "\"abc\"...");
  EXPECT_EQ(escape("abcdefg", 1, true), "\"\"...");
}

TEST(Text, ReplacesEachOccurrenceOnce) {
  EXPECT_EQ(replace_all("aaa", "aa", "a", 99), "aa");
  EXPECT_EQ(replace_all("a-b", "-", "--", 99), "a--b");
  EXPECT_EQ(replace_all("abc", "", "x", 99), "abc");
  EXPECT_EQ(replace_all("aaaa", "a", "xyz", 7), "xyzxyzx");
}

TEST(Text, ReadsLeadingNumbers) {
  EXPECT_EQ(leading_number("-12x", 10), -12);
  EXPECT_EQ(leading_number("0xFf", 16), 255);
  EXPECT_EQ(leading_number("0x10", 0), 16);
  EXPECT_EQ(leading_number("010", 0), 8);
  EXPECT_EQ(leading_number("102", 2), 2);
  EXPECT_EQ(leading_number("ffffffffffffffff", 16), -1);
  EXPECT_EQ(leading_number("x", 10), 0);
  EXPECT_EQ(leading_number("!", 99), 0);
}

TEST(Text, SkipsEmptyTokens) {
  std::string rest = "//usr/:lib/";
  EXPECT_EQ(take_token(rest, "/:"), "usr");
  EXPECT_EQ(take_token(rest, "/:"), "lib");
  EXPECT_EQ(take_token(rest, "/:"), "");
  EXPECT_EQ(take_token(rest, "/:"), "");
}

TEST(ErrnoNames, StayInStepAcrossTheGaps) {
  const std::pair<uint64_t, const char*> cases[] = {{0, ""},
                                                    {1, "EPERM"},
                                                    {41, ""},
                                                    {42, "ENOMSG"},
                                                    {58, ""},
                                                    {110, "ETIMEDOUT"},
                                                    {133, "EHWPOISON"},
                                                    {134, ""},
                                                    {512, "ERESTARTSYS"},
                                                    {520, ""},
                                                    {524, "ENOTSUPP"},
                                                    {UINT64_MAX, ""}};
  for (const auto& [number, name] : cases) EXPECT_EQ(wire::errno_name(number), name) << number;
}

}  // namespace
}  // namespace boardtap::agent
