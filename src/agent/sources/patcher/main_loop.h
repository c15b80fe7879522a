// The work of the patcher's process: finds the processes that a run probes, now and as they come.
#pragma once

#include "agent/sources/patcher/job.h"

namespace boardtap::agent::patcher {

// Keeps processes patched until the pipe `life` closes, and then takes the patches out.
void run_main_loop(const Job& job, int life, int messages);

}  // namespace boardtap::agent::patcher
