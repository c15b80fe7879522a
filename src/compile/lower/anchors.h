// Turns the text offsets of modules, which mean something only to the host, into anchors.
#pragma once

#include "compile/ir/ir.h"
#include "symbols/kernel/kernel.h"

namespace boardtap::compile {

void anchor_modules(ir::Program& program, symbols::Kernel& kernel);

}  // namespace boardtap::compile
