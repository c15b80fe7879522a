#include "agent/core/wall_clock.h"

#include <sys/timerfd.h>

#include <cerrno>
#include <cstdlib>
#include <utility>

namespace boardtap::agent {
namespace {

constexpr int64_t kPeriodWithNoTimerfd = 50 * kMillisecond;
constexpr size_t kMaxSteps = 1024;
constexpr int kReadings = 3;

struct Reading {
  WallClock::Step step;
  int64_t error = kNever;
};

// The agent can be preempted between two clocks, so the quickest of a few readings is taken.
Reading read_clocks() {
  Reading best;
  for (int i = 0; i < kReadings; i++) {
    const int64_t before = monotonic_ns();
    const int64_t real = clock_ns(CLOCK_REALTIME);
    const int64_t error = (monotonic_ns() - before) / 2;
    if (i == 0) best.step.time = before;
    if (error < best.error) best = {{best.step.time, real - before - error}, error};
  }
  return best;
}

}  // namespace

WallClock::WallClock(std::function<void(const Step&)> on_step) : on_step_(std::move(on_step)) {
  alarm_.reset(::timerfd_create(CLOCK_REALTIME, TFD_CLOEXEC | TFD_NONBLOCK));
  arm();
  const Reading first = read_clocks();
  steps_.push_back(first.step);
  error_ = first.error;
}

// A timer that is not running is cancelled by a step all the same, and is then readable.
void WallClock::arm() {
  const itimerspec never{};
  if (::timerfd_settime(alarm_.get(), TFD_TIMER_ABSTIME | TFD_TIMER_CANCEL_ON_SET, &never,
                        nullptr) != 0 &&
      errno != ECANCELED) {
    alarm_.reset();
    due_ = monotonic_ns() + kPeriodWithNoTimerfd;
  }
}

// Slewing moves both clocks alike, so only a step changes their difference.
void WallClock::check() {
  arm();
  const Reading now = read_clocks();
  timespec resolution{};
  ::clock_getres(CLOCK_MONOTONIC, &resolution);
  if (std::abs(now.step.offset - offset()) <= error_ + now.error + 2 * resolution.tv_nsec) return;
  if (steps_.size() == kMaxSteps) steps_.erase(steps_.begin());
  steps_.push_back(now.step);
  error_ = now.error;
  on_step_(now.step);
}

int64_t WallClock::offset_at(int64_t time) const {
  size_t i = steps_.size() - 1;
  while (i > 0 && steps_[i].time > time) i--;
  return steps_[i].offset;
}

}  // namespace boardtap::agent
