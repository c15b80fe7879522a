// The passes over the IR and the plan. Each is a file of its own, and the tables of
// compile/pipeline.cc give their order. They throw PlacedFailure for what the board cannot run.
#pragma once

#include "compile/back_end.h"
#include "compile/stubs/stubs.h"

namespace boardtap::compile {

// What a pass that needs the board's symbols may consult.
struct PassContext {
  const Target& target;
  symbols::Kernel& kernel;
  Stubs& stubs;
  const Places& places;
  lang::Warnings& warnings;
};

using SitePass = void(ir::Program& program, const PassContext& context);
SitePass check_uprobes;
SitePass check_return_probes;

using IrPass = void(ir::Program& program, const Target& target);
IrPass inline_and_simplify;
IrPass read_stub_registers;
IrPass skip_own_hits;
IrPass mark_user_stacks;
IrPass check_bpf_features;
IrPass move_to_late_entries;

using PlanPass = void(wire::Plan& plan, const PassContext& context);
PlanPass add_system_call_table;
PlanPass complete_kprobes;

}  // namespace boardtap::compile
