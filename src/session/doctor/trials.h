// Asks the agent why a board cannot do something.
#pragma once

#include <string>

#include "session/board/agent.h"
#include "wire/protocol/remedies.h"
#include "wire/protocol/trials.h"

namespace boardtap::session {

// All false unless the login is root's on an ARM board.
wire::Trials run_trials(Agent& agent, bool tries_perf);

// Throws Failure if lockdown is why the kernel refuses tracing.
void check_not_locked_down(Agent& agent, const std::string& target);

inline constexpr const char* kAskTheDoctor = "'boardtap doctor' tries all that boardtap needs";

}  // namespace boardtap::session
