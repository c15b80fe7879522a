// Follows a change on the board that cannot wait for the agent's main loop.
#pragma once

#include <cstdint>
#include <vector>

#include "base/clock.h"
#include "base/file.h"

namespace boardtap::agent {

// Host::wait() serves each one that exists, so check() can come in the middle of any slow work.
class Monitor {
 public:
  Monitor(const Monitor&) = delete;
  Monitor& operator=(const Monitor&) = delete;

  static const std::vector<Monitor*>& all() { return monitors_; }

  int descriptor() const { return alarm_.get(); }
  int64_t due() const { return due_; }
  // Called when the descriptor is readable, and at the time that is due.
  virtual void check() = 0;
  void stop() {
    alarm_.reset();
    due_ = kNever;
  }

 protected:
  Monitor() { monitors_.push_back(this); }
  ~Monitor() { std::erase(monitors_, this); }

  Fd alarm_;
  int64_t due_ = kNever;

 private:
  static inline std::vector<Monitor*> monitors_;
};

}  // namespace boardtap::agent
