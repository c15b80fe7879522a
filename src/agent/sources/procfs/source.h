// The files of procfs probes, which are named pipes in the run's directory, and the user's input.
#pragma once

#include "agent/core/event_source.h"

namespace boardtap::agent {

OpenedSource open_procfs(const SourceContext& context);

}  // namespace boardtap::agent
