// Tells after the fact that a probed library has been opened, though not by whom.
#pragma once

#include <sys/inotify.h>
#include <unistd.h>

#include <cstdint>
#include <string>

#include "base/file.h"

namespace boardtap::agent::patch {

class Opens {
 public:
  void watch(const std::string& path) {
    if (!events_) events_.reset(::inotify_init1(IN_NONBLOCK));
    is_blind_ |= ::inotify_add_watch(events_.get(), path.c_str(), IN_OPEN) < 0;
  }

  // It differs from the last if a file may have been opened since.
  uint32_t count() {
    char events[256];
    while (events_ && ::read(events_.get(), events, sizeof events) > 0) count_++;
    return is_blind_ ? ++count_ : count_;
  }

 private:
  Fd events_;
  uint32_t count_ = 0;
  bool is_blind_ = false;
};

}  // namespace boardtap::agent::patch
