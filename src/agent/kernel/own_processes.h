// The processes that carry a run's output. Tracing them would make output without end.
#pragma once

#include <array>
#include <cstdint>

#include "agent/core/run.h"
#include "wire/plan/kernel_plan.h"

namespace boardtap::agent {

using OwnProcesses = std::array<uint32_t, wire::kOwnProcesses>;

// The agent and its output_readers(), less the target. Spare places repeat the agent.
OwnProcesses own_processes(Run& run);

// Warns if any of them may have been an interrupt. Otherwise only -v shows the count.
void report_own_hits(Run& run, const wire::Plan& plan, uint64_t hits);

// Probes see the process ids of the whole board, which a container's do not match.
bool in_container();
Status check_process_ids(Run& run);

}  // namespace boardtap::agent
