// Moves probes on the entries of arm64 functions to the instructions that arch/prologue.h finds.
#pragma once

#include "compile/generate.h"
#include "compile/ir/ir.h"

namespace boardtap::compile {

// Calls must have been inlined. The handlers then see the registers as they were at the entry.
void move_to_late_entries(ir::Program& program, const Target& target);

}  // namespace boardtap::compile
