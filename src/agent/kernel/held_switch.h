// Sets one of the kernel's switches for a moment, and puts it back even if the agent is killed.
#pragma once

#include <sys/types.h>

#include <cstdint>

#include "base/file.h"

namespace boardtap::agent {

enum class Position : uint8_t { On, Off, Unchanged };

// Meanwhile no other run moves it. A switch that is missing, or will not move, is left as it is.
class HeldSwitch {
 public:
  HeldSwitch(const char* path, Position position);
  HeldSwitch(const HeldSwitch&) = delete;
  HeldSwitch& operator=(const HeldSwitch&) = delete;
  ~HeldSwitch();

 private:
  Fd switch_;
  Fd to_keeper_;
  pid_t keeper_ = -1;
};

// Shortens the kernel's grace periods. Removing a probe waits out three of them.
inline constexpr const char* kHurrySwitch = "/sys/kernel/rcu_expedited";

}  // namespace boardtap::agent
