// The agent's side of `boardtap profile`, and of the samples in `boardtap record`.
#pragma once

#include "agent/core/event_source.h"

namespace boardtap::agent::sampler {

OpenedSource open_source(const SourceContext& context);

}  // namespace boardtap::agent::sampler
