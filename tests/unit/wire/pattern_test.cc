#include "wire/runtime/pattern.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

namespace boardtap::wire {
namespace {

using testing::HasSubstr;

std::string refusal(const std::string& text) {
  const auto pattern = Pattern::compile(text);
  return pattern ? "" : pattern.error().message;
}

std::string repeat(const std::string& text, int count) {
  std::string out;
  while (count-- > 0) out += text;
  return out;
}

TEST(Pattern, FindsGroups) {
  const auto pattern = Pattern::compile("([a-z]+)([0-9]+)|(-)");
  ASSERT_TRUE(pattern);
  EXPECT_TRUE(pattern->matches("an eth12 card"));
  EXPECT_FALSE(pattern->matches("ETH12"));
  EXPECT_EQ(pattern->group_count(), 4U);
  EXPECT_EQ(pattern->group("an eth12 card", 0), "eth12");
  EXPECT_EQ(pattern->group("an eth12 card", 2), "12");
  EXPECT_EQ(pattern->group("an eth12 card", 3), "");
}

TEST(Pattern, RefusesBadSyntaxAndBackReferences) {
  EXPECT_THAT(refusal("(a"), HasSubstr("bad regular expression"));
  EXPECT_THAT(refusal("[[:alpha"), HasSubstr("bad regular expression"));
  EXPECT_THAT(refusal("(a)\\1"), HasSubstr("back-references"));
}

TEST(Pattern, TakesOperatorsInBracketsAsText) {
  EXPECT_EQ(refusal("[\\1]"), "");
  EXPECT_EQ(refusal("[][:alpha:]" + repeat("+", 40) + "]"), "");
  EXPECT_EQ(refusal(repeat("\\+", 40)), "");
}

TEST(Pattern, AcceptsLargeRealExpressions) {
  EXPECT_EQ(refusal("^([0-9]{1,3}\\.){3}[0-9]{1,3}/[a-z]{1,255}$"), "");
  EXPECT_EQ(refusal(repeat("^kworker$|", 100) + "^init$"), "");
}

TEST(Pattern, RefusesWhatWouldExhaustLibc) {
  EXPECT_THAT(refusal("((a{255}){255}){255}"), HasSubstr("too large"));
  EXPECT_THAT(refusal("a" + repeat("+", 40)), HasSubstr("too large"));
  EXPECT_THAT(refusal(repeat("\\b", 30)), HasSubstr("too large"));
  EXPECT_THAT(refusal("(^|$){60}"), HasSubstr("too large"));
  EXPECT_THAT(refusal("a{99999999999999}"), HasSubstr("too large"));
  EXPECT_THAT(refusal(repeat("(", 100000)), HasSubstr("too large"));
}

}  // namespace
}  // namespace boardtap::wire
