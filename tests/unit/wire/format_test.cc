#include "wire/runtime/format.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

namespace boardtap::wire {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

TEST(Format, ListsArgumentsWithThoseOfStars) {
  const auto format = parse_format("%s: %*.*d%% %-*s %llu");
  ASSERT_TRUE(format);
  EXPECT_THAT(format->arguments, ElementsAre(Type::String, Type::Long, Type::Long, Type::Long,
                                             Type::Long, Type::String, Type::Long));
}

TEST(Format, JoinsTextAroundAPercentSign) {
  const auto format = parse_format("100%% sure");
  ASSERT_TRUE(format);
  ASSERT_EQ(format->pieces.size(), 1U);
  EXPECT_EQ(format->pieces[0].text, "100% sure");
}

TEST(Format, NamesAndPlacesAFaultyConversion) {
  const std::pair<const char*, const char*> cases[] = {
      {"%d %5.2f", "unknown conversion '%5.2f'"},
      {"%d %", "ends inside the conversion '%'"},
      {"%d %-08l", "ends inside"},
      {"%d %\n", "unknown conversion '%'"},
      {"%d %.1025M", "reads too much"},
      {"%d %3b", "no such size"},
      {"%d %.4b", "no such size"},
      {"%d %8193d", "too wide"},
      {"%d %.99999999999999999999s", "too wide"},
  };
  for (const auto& [text, message] : cases) {
    size_t offset = 0;
    const auto format = parse_format(text, &offset);
    ASSERT_FALSE(format) << text;
    EXPECT_THAT(format.error().message, HasSubstr(message));
    EXPECT_NE(format.error().advice, "");
    EXPECT_EQ(offset, 3U) << text;
  }
}

}  // namespace
}  // namespace boardtap::wire
