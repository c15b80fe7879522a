// When each timer probe is due. It reads no clock: the caller gives the time.
#pragma once

#include <cstdint>
#include <vector>

#include "wire/plan/plan.h"

namespace boardtap::agent {

class Timers {
 public:
  struct Timer {
    const wire::Handler* handler;
    int64_t period;
    int64_t jitter;
    int64_t due;
    uint64_t skipped = 0;
  };

  // Takes the timer probes among `handlers`. Each is first due one period after `start`.
  Timers(const std::vector<wire::Handler>& handlers, int64_t start, uint64_t seed);

  // kNever if there is no timer.
  int64_t next_due() const;
  // The earliest tick that is due at `now`, in script order among equals. Null if none is.
  const wire::Handler* take(int64_t now);

  // Skips the due ticks of each timer that is too far behind ever to catch up.
  void skip_hopeless(int64_t now);
  void skip_all(int64_t now);
  const std::vector<Timer>& all() const { return timers_; }

 private:
  int64_t interval(const Timer& timer);

  std::vector<Timer> timers_;
  uint64_t random_ = 1;
};

}  // namespace boardtap::agent
