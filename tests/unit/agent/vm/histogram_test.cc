#include "agent/vm/histogram.h"

#include <gtest/gtest.h>

#include <map>
#include <vector>

namespace boardtap::agent {
namespace {

constexpr wire::Histogram kLog;

// `counts` says how often each value was sampled. The chart comes back after a newline.
std::string draw(const wire::Histogram& histogram, const std::map<int64_t, int64_t>& counts,
                 int32_t elision = 2) {
  std::vector<int64_t> buckets(wire::bucket_count(histogram));
  for (const auto& [value, count] : counts) buckets[wire::bucket_of(histogram, value)] += count;
  return "\n" + draw_histogram(histogram, buckets, elision);
}

TEST(Histogram, ScalesBarsAndElidesFiveEmptyRows) {
  EXPECT_EQ(draw({true, 0, 10240, 200}, {{0, 1650}, {200, 66}, {1400, 1}}), R"(
value |-------------------------------------------------- count
    0 |@@@@@@@@@@@@@@@@@@@@@@@@@@@@@@@@@@@@@@@@@@@@@@@@@@ 1650
  200 |@@                                                   66
  400 |                                                      0
  600 |                                                      0
      ~
 1000 |                                                      0
 1200 |                                                      0
 1400 |                                                      1
 1600 |                                                      0
 1800 |                                                      0

)");
}

TEST(Histogram, KeepsFourEmptyRowsAndShowsWhatIsOutOfRange) {
  EXPECT_EQ(draw({true, -10000, 20000, 10000}, {{INT64_MIN, 1}, {30000, 2}}), R"(
  value |-------------------------------------------------- count
<-10000 |@                                                  1
 -10000 |                                                   0
      0 |                                                   0
  10000 |                                                   0
  20000 |                                                   0
 >20000 |@@                                                 2

)");
}

TEST(Histogram, GoesBelowZeroOnlyForNegativeSamples) {
  EXPECT_EQ(draw(kLog, {{1, 1}}), R"(
value |-------------------------------------------------- count
    0 |                                                   0
    1 |@                                                  1
    2 |                                                   0
    4 |                                                   0

)");
  EXPECT_EQ(draw(kLog, {{-3, 1}}), R"(
value |-------------------------------------------------- count
   -8 |                                                   0
   -4 |                                                   0
   -2 |@                                                  1
   -1 |                                                   0
    0 |                                                   0

)");
}

TEST(Histogram, ReachesBothEndsOfTheNumbers) {
  EXPECT_EQ(draw(kLog, {{INT64_MIN, 1}, {INT64_MAX, 1}}, 0), R"(
               value |-------------------------------------------------- count
-9223372036854775808 |@                                                  1
 4611686018427387904 |@                                                  1

)");
}

TEST(Histogram, ElidesNothingWhenToldNotTo) {
  const std::string chart = draw(kLog, {{1, 1}, {1 << 20, 1}}, -1);
  EXPECT_EQ(chart.find('~'), std::string::npos);
  EXPECT_NE(chart.find(" 1024 |"), std::string::npos);
}

}  // namespace
}  // namespace boardtap::agent
