// Keeps a script's output from feeding its own probes.
#pragma once

#include "compile/ir/ir.h"

namespace boardtap::compile {

// Sets Site::skips_own, for a script whose kernel probes print.
void leave_out_own_hits(ir::Program& program, bool is_standalone);

}  // namespace boardtap::compile
