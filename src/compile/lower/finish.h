// The steps that complete the handlers once they are lowered. Each has a file of its own.
#pragma once

#include "compile/lower/unit.h"
#include "probes/tracepoint.h"

namespace boardtap::compile::lowering {

// Whether the handler's stack is unwound by the vmlinux's call frames, as on 32-bit ARM. Throws if
// it is, and there is no vmlinux.
bool needs_call_frames(const ir::Handler& handler, Unit& unit);
// Says where to find the stack in a raw tracepoint that has so many arguments.
void find_tracepoint_frame(ir::Handler& handler, size_t arguments, Unit& unit);

// Settles where a tracepoint's handler runs, now that it is known what the handler reads.
void finish_tracepoint(ir::Handler& handler, probes::Tracepoint& tracepoint, Places& places,
                       bool needs_stack);

void anchor_modules(ir::Program& program, symbols::Kernel& kernel);

}  // namespace boardtap::compile::lowering
