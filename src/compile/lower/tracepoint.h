// Settles where a tracepoint's handler runs, once it is known what the handler reads.
#pragma once

#include "compile/ir/ir.h"
#include "compile/ir/places.h"
#include "probes/tracepoint.h"

namespace boardtap::compile::lowering {

void finish_tracepoint(ir::Handler& handler, probes::Tracepoint& tracepoint, Places& places,
                       bool needs_stack);

}  // namespace boardtap::compile::lowering
