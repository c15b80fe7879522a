// The hits of BPF programs: prints what they printed, and runs the VM's half of split handlers.
#pragma once

#include "agent/core/event_source.h"

namespace boardtap::agent {

OpenedSource open_bpf(const SourceContext& context);

}  // namespace boardtap::agent
