// Finds out whether BPF handlers are taking most of the board's time.
#pragma once

#include <cstdint>
#include <span>

#include "base/file.h"

namespace boardtap::agent {

// Timing them adds to every hit, so it is done only while the board is mostly in its kernel, and
// seldom once they have been cleared.
class HandlerTime {
 public:
  HandlerTime();

  // Of all the CPUs' time since the last call. False if they were not being timed.
  bool is_over_half(std::span<const Fd> programs, int64_t now);

 private:
  struct Ticks {
    uint64_t all = 0;
    uint64_t in_kernel = 0;
  };

  Ticks read_ticks() const;

  const Fd stat_;
  Fd timing_;
  Ticks ticks_;
  uint64_t spent_ = 0;
  int64_t looked_at_ = 0;
  int64_t cleared_until_ = 0;
};

}  // namespace boardtap::agent
