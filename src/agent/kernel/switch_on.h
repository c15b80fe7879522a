// Turns on one of the kernel's switches for a moment, and puts it back even if the agent is killed.
#pragma once

#include <sys/types.h>

#include "base/file.h"

namespace boardtap::agent {

class SwitchOn {
 public:
  // Does nothing unless the file is there and holds 0.
  explicit SwitchOn(const char* path);
  SwitchOn(const SwitchOn&) = delete;
  SwitchOn& operator=(const SwitchOn&) = delete;
  ~SwitchOn();

 private:
  Fd switch_;
  Fd to_keeper_;
  pid_t keeper_ = -1;
};

// Shortens the kernel's grace periods. Removing a probe waits out three of them.
inline constexpr const char* kHurrySwitch = "/sys/kernel/rcu_expedited";

}  // namespace boardtap::agent
