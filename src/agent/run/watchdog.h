// A second process, which sees to it that an agent does not outlast its link.
//
// It sleeps until the link closes, so that no probe sees it. Then it wakes the agent, should that
// be stopped. If the agent shows no sign of life, it kills it and removes what it has left.
#pragma once

#include <sys/types.h>

#include <string>

#include "agent/core/liveness.h"
#include "base/file.h"

namespace boardtap::agent {

class Watchdog {
 public:
  static constexpr int kSecondsToKill = 10;

  // `link` is where the host's bytes come from. An agent that cannot fork goes unwatched.
  Watchdog(int link, const std::string& workspace_parent, int seconds_to_kill = kSecondsToKill);
  ~Watchdog();

 private:
  Heartbeat heartbeat_;
  Fd life_;  // It closes when the agent dies.
  pid_t pid_ = -1;
};

}  // namespace boardtap::agent
