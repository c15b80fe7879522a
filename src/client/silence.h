// How a host tells an agent that has stopped answering from one that is slow, or has nothing to
// say.
#pragma once

#include <cstdint>
#include <string>

#include "base/clock.h"
#include "wire/protocol/messages.h"

namespace boardtap::client {

// Measures a silence. Only time spent waiting for the agent counts, so a host that is busy, is
// suspended or waits for a pager does not blame it.
class Silence {
 public:
  explicit Silence(int64_t limit) : limit_(limit) {}

  int64_t limit() const { return limit_; }
  int64_t length() const { return length_; }
  bool is_too_long() const { return length_ >= limit_; }

  // The longest that the next wait may be.
  int64_t next_wait() const;
  // After a wait of at most next_wait() that brought no byte.
  void add(int64_t waited);
  // Whether to send KeepAlive now, for the agent to send back. True once in a silence.
  bool take_ping();
  void end() { *this = Silence(limit_); }

 private:
  int64_t limit_;
  int64_t length_ = 0;
  bool has_pinged_ = false;
};

// What the agent is doing, as far as the messages of its run show it.
class Activity {
 public:
  // Such as "removing probes (7 of 20)".
  const std::string& text() const { return text_; }
  void note(const wire::ToAgent& message);
  void note(const wire::ToHost& message);

 private:
  std::string text_ = "starting";
};

// "WHO stopped answering while ACTIVITY", with lines of advice.
Error no_answer(const std::string& who, const std::string& activity, const Silence& silence);

}  // namespace boardtap::client
