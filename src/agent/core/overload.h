// Tells a script that swamps the board from one that meets a burst.
#pragma once

#include <cstdint>

#include "base/clock.h"

namespace boardtap::agent {

// A run that has lost hits has failed already. If it goes on losing them, the agent is taking all
// the CPU time it can get, at a high priority, for nothing.
class Overload {
 public:
  static constexpr int64_t kPeriod = 2 * kSecond;
  static constexpr int kPeriods = 5;

  bool is_due(int64_t now) const { return now >= next_check_; }
  // Takes the count of hits lost so far, and whether handlers in the kernel took most of the
  // board's time. Returns true once the one has grown, or the other held, for kPeriods in a row.
  bool update(int64_t now, uint64_t lost, bool is_greedy = false) {
    next_check_ = now + kPeriod;
    bad_periods_ = lost > lost_ || is_greedy ? bad_periods_ + 1 : 0;
    lost_ = lost;
    return bad_periods_ > kPeriods;
  }

 private:
  int64_t next_check_ = 0;
  uint64_t lost_ = 0;
  int bad_periods_ = 0;
};

}  // namespace boardtap::agent
