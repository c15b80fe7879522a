// The capture placement: ftrace records what a handler reads of its probe, and the VM runs it.
#pragma once

#include "compile/back_end.h"
#include "compile/ir/ir.h"

namespace boardtap::compile::capture {

// The handlers of kernel probes must have been inlined and simplified. Throws PlacedFailure.
Generated generate(ir::Program program, const Target& target);

}  // namespace boardtap::compile::capture
