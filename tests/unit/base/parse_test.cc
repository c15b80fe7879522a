#include "base/parse.h"

#include <gmock/gmock.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/file.h"

namespace boardtap {
namespace {

using testing::ElementsAre;

TEST(Parse, TakesWordsAndNumbersInTurn) {
  std::string_view text = " \tloop  12 0xbf:x";
  EXPECT_EQ(take_word(text), "loop");
  EXPECT_EQ(take_number(text), 12);
  EXPECT_EQ(take_number(text, 16), 0xbf);
  EXPECT_EQ(take_number(text), 0);
  EXPECT_EQ(take_until(text, '?'), ":x");
  EXPECT_EQ(take_word(text), "");
}

TEST(Parse, AWholeNumberMustFit) {
  EXPECT_EQ(parse_number<uint8_t>("255"), 255);
  for (const char* text : {"", "256", "-1", " 1", "1x"})
    EXPECT_FALSE(parse_number<uint8_t>(text)) << text;
  EXPECT_EQ(leading_number("99999999999999999999"), 0);
}

TEST(Parse, LinesNeedNoLastNewline) {
  EXPECT_THAT(split_lines("a\n\nb"), ElementsAre("a", "", "b"));
  EXPECT_THAT(split_lines("a\n"), ElementsAre("a"));
}

TEST(Parse, WordsAreNeverEmptyButPartsMayBe) {
  EXPECT_THAT(split_words(", a,,b ", ", "), ElementsAre("a", "b"));
  EXPECT_THAT(split(",a,", ','), ElementsAre("", "a", ""));
  EXPECT_THAT(split("", ','), ElementsAre(""));
}

TEST(LineReader, JoinsBlocksAndLeavesOutACutLine) {
  const std::string long_line(10000, 'x');
  Fd file(::memfd_create("lines", 0));
  ASSERT_TRUE(write_all(file.get(), "a\n" + long_line + "\n\ncut"));
  ::lseek(file.get(), 0, SEEK_SET);
  LineReader reader(std::move(file));
  std::vector<std::string> lines;
  for (std::string_view line; reader.next(line);) lines.emplace_back(line);
  EXPECT_THAT(lines, ElementsAre("a", long_line, ""));
  EXPECT_TRUE(reader.status());
}

TEST(LineReader, ReportsAFailedRead) {
  LineReader reader{Fd()};
  std::string_view line;
  EXPECT_FALSE(reader.next(line));
  EXPECT_FALSE(reader.status());
}

}  // namespace
}  // namespace boardtap
