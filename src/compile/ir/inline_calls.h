// Replaces calls by the bodies of their functions. BPF on 32-bit ARM has no calls.
#pragma once

#include <vector>

#include "compile/ir/ir.h"

namespace boardtap::compile {

// Inlines the functions that `wanted` marks. A recursive call stays a call, as does one that would
// make the handler unreasonably large.
void inline_calls(ir::Function& handler, ir::Program& program, const std::vector<bool>& wanted);

}  // namespace boardtap::compile
