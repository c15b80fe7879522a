// The agent's side of `boardtap record`: passes ftrace's pages to the host as they are.
#pragma once

#include "agent/core/event_source.h"

namespace boardtap::agent::recorder {

OpenedSource open_source(const SourceContext& context);
// The same, for the sampler, which runs the recorder of a run that has both.
OpenedSource open_recorder(const SourceContext& context);

}  // namespace boardtap::agent::recorder
