#include "base/scoped_value.h"

#include <gmock/gmock.h>

#include <stdexcept>

namespace boardtap {
namespace {

TEST(ScopedValue, RestoresTheVariableEvenAfterAThrow) {
  int depth = 1;
  const auto fail = [&] {
    const ScopedValue deeper(depth, 2);
    EXPECT_EQ(depth++, 2);
    throw std::runtime_error("oops");
  };
  EXPECT_THROW(fail(), std::runtime_error);
  EXPECT_EQ(depth, 1);
}

}  // namespace
}  // namespace boardtap
