// Sets one of the kernel's switches for a moment, and puts it back even if the agent is killed.
#pragma once

#include <sys/types.h>

#include <cstdint>

#include "base/file.h"

namespace boardtap::agent {

// On is any value but 0. AtMostOne lowers a higher one to 1.
enum class Position : uint8_t { On, Off, AtMostOne, Unchanged };

// Meanwhile no other run moves it. A switch that is missing, will not move, or is held by another
// run for 30 s, is left as it is.
class HeldSwitch {
 public:
  HeldSwitch(const char* path, Position position);
  ~HeldSwitch();

  bool is_moved() const { return keeper_ > 0; }
  void let_go_if_unmoved() {
    if (keeper_ < 0) switch_.reset();
  }

 private:
  Fd switch_;
  Fd to_keeper_;
  pid_t keeper_ = -1;
};

// Shortens the kernel's grace periods. Removing a probe waits out three of them.
class Hurry {
 public:
  // No run turns this switch off, so where it is on, none has to wait for another.
  Hurry() { switch_.let_go_if_unmoved(); }

 private:
  HeldSwitch switch_{"/sys/kernel/rcu_expedited", Position::On};
};

}  // namespace boardtap::agent
