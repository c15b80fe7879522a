// The back end that turns IR into the bytecode of the agent's VM.
#pragma once

#include <vector>

#include "compile/ir/ir.h"
#include "wire/plan/bytecode.h"

namespace boardtap::compile::bytecode {

// Generates the given handlers, which need not be the program's own, and the functions that they
// call. handlers[i] becomes function number i. Formats keep their numbers and are all included,
// since the VM also prints for the kernel.
//
// Throws PlacedFailure for an operation that only the kernel can run, or a bad regular expression.
wire::Bytecode generate(const ir::Program& program,
                        const std::vector<const ir::Function*>& handlers);

}  // namespace boardtap::compile::bytecode
