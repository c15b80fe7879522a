#include "agent/sources/timers/timers.h"

#include <gtest/gtest.h>

#include <set>

#include "base/clock.h"

namespace boardtap::agent {
namespace {

wire::Handler timer(const std::string& name, uint64_t period, uint64_t jitter = 0) {
  return {{wire::Timer{period, jitter}, name}};
}

std::string ticks(Timers& timers, int64_t now) {
  timers.skip_hopeless(now);
  std::string names;
  while (const wire::Handler* handler = timers.take(now)) names += handler->site.point;
  return names;
}

TEST(Timers, OtherProbesAreNeverDue) {
  const std::vector<wire::Handler> handlers(1);
  EXPECT_EQ(Timers(handlers, 0, 1).next_due(), kNever);
}

TEST(Timers, LateTicksRunInTimeOrderThenScriptOrder) {
  const std::vector handlers = {timer("a", 30), timer("b", 20)};
  Timers timers(handlers, 1000, 1);
  EXPECT_EQ(ticks(timers, 1019), "");
  EXPECT_EQ(ticks(timers, 1060), "babab");
}

TEST(Timers, DoNotDrift) {
  const std::vector handlers = {timer("a", 100)};
  Timers timers(handlers, 0, 1);
  for (int64_t tick = 1; tick <= 50; ++tick) EXPECT_EQ(ticks(timers, tick * 100 + 37), "a");
  EXPECT_EQ(timers.next_due(), 5100);
}

TEST(Timers, AStallLosesNothing) {
  const std::vector fast = {timer("a", kMillisecond / 10)};
  Timers brief(fast, 0, 1);
  EXPECT_EQ(ticks(brief, kSecond / 2).size(), 5000);
  const std::vector slow = {timer("a", kSecond)};
  Timers lengthy(slow, 0, 1);
  EXPECT_EQ(ticks(lengthy, 60 * kSecond).size(), 60);
}

TEST(Timers, AnImpossibleRateIsSkippedAndCountedAndSparesTheOthers) {
  const std::vector handlers = {timer("a", 1), timer("b", kSecond)};
  Timers timers(handlers, 0, 1);
  EXPECT_EQ(ticks(timers, 2 * kSecond), "bab");
  EXPECT_EQ(timers.all()[0].skipped, 2 * kSecond - 1);
  EXPECT_EQ(timers.all()[1].skipped, 0);
  timers.skip_all(3 * kSecond);
  EXPECT_EQ(timers.all()[1].skipped, 1);
}

TEST(Timers, RandomizeReachesBothEndsOfItsRange) {
  const std::vector handlers = {timer("a", 10, 2)};
  Timers timers(handlers, 0, 7);
  std::set<int64_t> intervals;
  for (int i = 0; i < 200; ++i) {
    const int64_t due = timers.next_due();
    timers.take(due);
    intervals.insert(timers.next_due() - due);
  }
  EXPECT_EQ(intervals, (std::set<int64_t>{8, 9, 10, 11, 12}));
}

TEST(Timers, AbsurdPeriodsStayInTheFuture) {
  for (const uint64_t period : {uint64_t{0}, UINT64_MAX}) {
    const std::vector handlers = {timer("a", period, UINT64_MAX)};
    EXPECT_GT(Timers(handlers, kSecond, 1).next_due(), kSecond);
  }
}

}  // namespace
}  // namespace boardtap::agent
