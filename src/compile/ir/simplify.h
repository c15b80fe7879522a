// Folds constants and removes what cannot run or does not matter.
#pragma once

#include "compile/ir/ir.h"

namespace boardtap::compile {

// Beside making code smaller, this decides what a handler needs: a branch for another kind of
// probe must not count against it, and `t = tid(); a[t]` must show that its key is the thread.
void simplify(ir::Function& handler, const wire::Site& site, const ir::Program& program);

}  // namespace boardtap::compile
