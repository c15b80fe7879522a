// The table of the sources of events.
#pragma once

#include <span>

#include "agent/core/event_source.h"

namespace boardtap::agent {

using OpenSource = OpenedSource (*)(const SourceContext& context);

// A run opens, stops, detaches and finishes its sources in this order. It starts them and has them
// deliver in the reverse order, so a timer's handler sees the hits that came before its tick.
std::span<const OpenSource> source_table();

}  // namespace boardtap::agent
