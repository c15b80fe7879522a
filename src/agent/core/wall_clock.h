// The time of day at any moment of a run. NTP, `date -s`, a leap second and a suspend all step it.
#pragma once

#include <cstdint>
#include <functional>
#include <vector>

#include "agent/core/monitor.h"

namespace boardtap::agent {

class WallClock final : public Monitor {
 public:
  // From `time` on, CLOCK_REALTIME is `offset` ahead of CLOCK_MONOTONIC.
  struct Step {
    int64_t time = 0;
    int64_t offset = 0;
  };

  explicit WallClock(std::function<void(const Step&)> on_step);

  int64_t offset_at(int64_t time) const;
  int64_t offset() const { return steps_.back().offset; }

  void check() override;

 private:
  void arm();

  std::function<void(const Step&)> on_step_;
  std::vector<Step> steps_;
  int64_t error_ = 0;  // The most that offset() is out by.
};

}  // namespace boardtap::agent
