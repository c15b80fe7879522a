// What a plan's kprobes need from the kernel's symbols, beyond their own sites.
#pragma once

#include "compile/ir/ir.h"
#include "symbols/kernel/kernel.h"
#include "wire/plan/plan.h"
#include "wire/protocol/facts.h"

namespace boardtap::compile {

// Throws PlacedFailure for a return probe that this kernel cannot place, or that takes a backtrace
// which it cannot give.
void check_return_probes(const ir::Program& program, const wire::Features& features,
                         symbols::Kernel& kernel);

// Fills in the plan's trampoline, trial site and check of push instructions. Where a return probe
// must be placed by name, anchors it so.
void complete_kprobes(wire::Plan& plan, const wire::Features& features, symbols::Kernel& kernel);

}  // namespace boardtap::compile
