// The timeout that tells an agent that has stopped answering from one that is slow or idle.
#pragma once

#include <algorithm>
#include <cstdint>
#include <utility>

#include "base/clock.h"

namespace boardtap::client {

// Measures a silence. Only time spent waiting for the agent counts, so a host that is busy, is
// suspended or waits for a pager does not blame it.
class Silence {
 public:
  explicit Silence(int64_t limit) : limit_(limit) {}

  int64_t limit() const { return limit_; }
  int64_t length() const { return length_; }
  bool is_too_long() const { return length_ >= limit_; }

  // The longest that the next wait may be. After the ping the waits are short, so that a leap of
  // the clock adds little.
  int64_t next_wait() const {
    return length_ < ping_time() ? ping_time() - length_ : std::min(kSecond, ping_time());
  }
  // After a wait of at most next_wait() that brought no byte.
  void add(int64_t waited) { length_ += std::min(waited, next_wait()); }
  // Whether to send KeepAlive now, for the agent to send back. True once in a silence.
  bool take_ping() { return length_ >= ping_time() && !std::exchange(has_pinged_, true); }
  void end() { *this = Silence(limit_); }

 private:
  int64_t ping_time() const { return limit_ / 6; }

  int64_t limit_;
  int64_t length_ = 0;
  bool has_pinged_ = false;
};

}  // namespace boardtap::client
