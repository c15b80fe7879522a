// What a handler that takes a backtrace needs of its site.
#pragma once

#include "compile/ir/ir.h"
#include "compile/lower/unit.h"

namespace boardtap::compile::lowering {

// Whether the handler's stack is unwound by the vmlinux's call frames, as on 32-bit ARM. Throws if
// it is, and there is no vmlinux.
bool needs_call_frames(const ir::Handler& handler, Unit& unit);

// Says where to find the stack in a raw tracepoint that has so many arguments.
void find_tracepoint_frame(ir::Handler& handler, size_t arguments, Unit& unit);

}  // namespace boardtap::compile::lowering
