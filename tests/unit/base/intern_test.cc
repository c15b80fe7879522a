#include "base/intern.h"

#include <gmock/gmock.h>

namespace boardtap {
namespace {

TEST(Intern, AppendsEachValueOnce) {
  std::map<char, uint32_t> known;
  std::vector<char> table{'x'};
  EXPECT_EQ(intern('b', known, table), 1U);
  EXPECT_EQ(intern('a', known, table), 2U);
  EXPECT_EQ(intern('b', known, table), 1U);
  EXPECT_THAT(table, testing::ElementsAre('x', 'b', 'a'));
}

}  // namespace
}  // namespace boardtap
