// Gives the plan as much of the table of system calls as its bytecode and its keys use.
#include <algorithm>

#include "arch/host/system_call_table.h"
#include "compile/passes/passes.h"

namespace boardtap::compile {

void add_system_call_table(wire::Plan& plan, const PassContext& context) {
  const auto uses = [&](Intrinsic id) {
    return std::ranges::any_of(plan.bytecode.functions, [&](const wire::Function& function) {
      return std::ranges::any_of(function.code, [&](const wire::Instruction& each) {
        return each.op == wire::Opcode::Intrinsic && each.c == static_cast<uint32_t>(id);
      });
    });
  };
  const arch::Cpu cpu = context.target.facts.cpu;
  if (uses(Intrinsic::CallText)) {
    plan.calls = arch::call_table(cpu);
  } else if (uses(Intrinsic::CallName) || uses(Intrinsic::CallNumber) ||
             std::ranges::any_of(plan.globals, &wire::Global::call_name_keys)) {
    for (const arch::SystemCall& call : arch::system_calls(cpu)) {
      plan.calls.calls.push_back({call.key, std::string(call.script_name)});
    }
  }
}

}  // namespace boardtap::compile
