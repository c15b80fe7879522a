// The ticks of timer probes, which the agent runs between hits.
#pragma once

#include "agent/core/event_source.h"

namespace boardtap::agent {

OpenedSource open_timers(const SourceContext& context);

}  // namespace boardtap::agent
