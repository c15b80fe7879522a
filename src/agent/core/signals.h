// The signals that concern the agent, turned into something that poll() can wait for.
#pragma once

#include "base/result.h"

namespace boardtap::agent::signals {

// Catches SIGCHLD and the signals that would end the agent. Ignores those that a write raises.
Status install();

// Readable from a signal until drain(). -1 before install().
int descriptor();
void drain();

// The signal that told the agent to end, or 0.
int fatal();

}  // namespace boardtap::agent::signals
