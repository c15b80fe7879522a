#include "agent/vm/variance.h"

#include <gtest/gtest.h>

#include <random>
#include <vector>

namespace boardtap::agent {
namespace {

std::optional<int64_t> variance_of(const std::vector<int64_t>& samples) {
  Variance variance;
  for (const int64_t sample : samples) variance.add(sample);
  return variance.value(std::ssize(samples));
}

TEST(Variance, IsThatOfASampleRoundedDown) {
  EXPECT_EQ(variance_of({7}), 0);
  EXPECT_EQ(variance_of({1, 2, 3, 4, 5}), 2);
  EXPECT_EQ(variance_of({-10, 10}), 200);
}

TEST(Variance, KnowsWhenItDoesNotFit) {
  EXPECT_EQ(variance_of({0, 0xffffffff}), 9223372032559808512);
  EXPECT_EQ(variance_of({0, 0x100000000}), std::nullopt);
  EXPECT_EQ(variance_of({INT64_MIN, INT64_MAX}), std::nullopt);
}

TEST(Variance, IsExactHoweverLargeTheMean) {
  std::mt19937_64 random(1);
  for (int round = 0; round < 200; ++round) {
    const int64_t offset = static_cast<int64_t>(random()) / 2;
    const auto count = static_cast<int64_t>(2 + random() % 30);
    std::vector<int64_t> samples;
    int64_t sum = 0;
    int64_t squares = 0;
    while (std::ssize(samples) < count) {
      const auto small = static_cast<int64_t>(random() % 1000000);
      sum += small;
      squares += small * small;
      samples.push_back(offset + small);
    }
    EXPECT_EQ(variance_of(samples), (count * squares - sum * sum) / (count * (count - 1)));
  }
}

}  // namespace
}  // namespace boardtap::agent
