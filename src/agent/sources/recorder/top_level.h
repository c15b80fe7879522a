// Borrows the top-level trace buffer, which alone has trace_marker and the function-graph tracer.
#pragma once

#include <vector>

#include "agent/core/run.h"
#include "agent/kernel/undo.h"
#include "base/file.h"
#include "linux/tracefs.h"

namespace boardtap::agent::recorder {

// Fails if anyone is using it. Otherwise adds the steps that put it back, and gives a lock that
// keeps other agents out.
Result<Fd> claim_top_level(const linux::Tracefs& tracefs, bool for_graph, Run& run,
                           std::vector<UndoStep>& steps);

// The top-level buffer starts small, and takes its full size when tracing is first used. Sizing an
// instance before that would leave it small for good.
void expand_top_level(const linux::Tracefs& tracefs);

}  // namespace boardtap::agent::recorder
