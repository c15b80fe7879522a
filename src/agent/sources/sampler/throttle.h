// Accounts for the time in which the kernel takes no samples on a CPU. Past its limit for one tick,
// it stops the event until the next, and the sample that reached the limit stands for that pause.
#pragma once

#include <algorithm>
#include <cstdint>

namespace boardtap::agent::sampler {

class Throttle {
 public:
  // `interval` is the time between samples in nanoseconds, or 0 if it has to be measured.
  Throttle(uint64_t now, uint64_t interval, uint64_t tick)
      : interval_(interval), tick_(tick), since_(now) {}

  bool is_paused() const { return is_paused_; }
  // Of every sample on this CPU, whoever's it is.
  void count_sample() { samples_++; }
  void pause(uint64_t time) {
    is_paused_ = true;
    paused_at_ = time;
  }

  // Ends the pause, and gives what a sample of `weight` weighs with it. An idle CPU has no tick, so
  // what a pause lasts beyond one is idle time, and only `is_idle` stands for that.
  uint64_t resume(uint64_t time, uint64_t weight, bool is_idle) {
    uint64_t length = is_paused_ && time > paused_at_ ? time - paused_at_ : 0;
    if (!is_idle) length = std::min(length, tick_);
    const uint64_t measured = (paused_at_ - since_) / std::max<uint64_t>(samples_, 1);
    const uint64_t interval = std::max<uint64_t>(interval_ != 0 ? interval_ : measured, 1);
    is_paused_ = false;
    since_ = time;
    samples_ = 0;
    return weight + weight * (length / interval) + weight * (length % interval) / interval;
  }

 private:
  uint64_t interval_;
  uint64_t tick_;
  uint64_t since_;
  uint64_t samples_ = 0;
  uint64_t paused_at_ = 0;
  bool is_paused_ = false;
};

}  // namespace boardtap::agent::sampler
