#include "link/text.h"

#include <gmock/gmock.h>

namespace boardtap::link {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;

TEST(Text, AShellWordHidesItsQuotes) {
  EXPECT_EQ(shell_word(""), "''");
  EXPECT_EQ(shell_word("it's $HOME"), "'it'\\''s $HOME'");
}

TEST(Text, ControlCharactersAreEscaped) {
  EXPECT_EQ(printable("a\x1b[2J\x7f\x9b\n"), "a\\x1b[2J\\x7f\\x9b\\n");
}

TEST(Text, LastLinesSkipBlankOnesAndAreShort) {
  EXPECT_THAT(last_lines("one\ntwo\r\n\r\n  \nthree\a", 2), ElementsAre("two", "three\\x07"));
  EXPECT_THAT(last_lines("\n\n", 2), IsEmpty());
  EXPECT_THAT(last_lines(std::string(1000, 'x'), 2), ElementsAre(std::string(300, 'x') + "..."));
}

TEST(Text, ANumberIsWholeAndInRange) {
  EXPECT_EQ(positive_number("22", 22), 22);
  for (const char* text : {"", "0", "-1", "23", "2x", " 2", "+2", "99999999999999999999"}) {
    EXPECT_EQ(positive_number(text, 22), std::nullopt) << text;
  }
}

}  // namespace
}  // namespace boardtap::link
