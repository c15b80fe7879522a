// Follows a change on the board that cannot wait for the agent's main loop.
#pragma once

#include <cstdint>
#include <vector>

#include "base/clock.h"
#include "base/file.h"

namespace boardtap::agent {

// Host::wait() serves each one that exists, so look() can come in the middle of any slow work.
class Watcher {
 public:
  Watcher(const Watcher&) = delete;
  Watcher& operator=(const Watcher&) = delete;

  static const std::vector<Watcher*>& all() { return watchers_; }

  int descriptor() const { return alarm_.get(); }
  int64_t due() const { return due_; }
  // Called when the descriptor is readable, and at the time that is due.
  virtual void look() = 0;
  void stop() {
    alarm_.reset();
    due_ = kNever;
  }

 protected:
  Watcher() { watchers_.push_back(this); }
  ~Watcher() { std::erase(watchers_, this); }

  Fd alarm_;
  int64_t due_ = kNever;

 private:
  static inline std::vector<Watcher*> watchers_;
};

}  // namespace boardtap::agent
