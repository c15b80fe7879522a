// Keeps a plan's stubs in the processes that it probes.
//
// A second process does the work. So no program waits for an agent that is waiting for its link,
// and the patches come out even if the agent is killed.
#pragma once

#include "agent/core/event_source.h"

namespace boardtap::agent::patcher {

// It returns once the processes that are running are patched.
OpenedSource open_source(const SourceContext& context);

// Takes out the patches that killed runs have left. Gives whether there were any.
bool remove_leftovers();

}  // namespace boardtap::agent::patcher
