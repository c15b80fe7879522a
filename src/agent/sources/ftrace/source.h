// The hits of a run that has no BPF: ftrace records each one, and the VM runs its handlers.
#pragma once

#include "agent/core/event_source.h"

namespace boardtap::agent::ftrace {

OpenedSource open_source(const SourceContext& context);

}  // namespace boardtap::agent::ftrace
