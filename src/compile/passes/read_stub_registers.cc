// Turns the registers that a stub's handler reads into reads from where the trigger has them.
#include <map>
#include <utility>

#include "compile/ir/placed_failure.h"
#include "compile/passes/passes.h"
#include "compile/stubs/registers.h"

namespace boardtap::compile {
namespace {

constexpr uint32_t kFrame = UINT32_MAX;  // Op::Frame, as if it were a register.

// Register `number` of `program`, in the handler of a stub whose trigger is a kprobe on `kernel`.
Node stub_register(uint32_t number, bool is_return, arch::Cpu program, arch::Cpu kernel) {
  // ftrace follows only a pointer as wide as the kernel's. The upper half is 0.
  const auto live = [&](uint32_t index) {
    return register_at_trigger(kernel, index, arch::traits(kernel).word_size);
  };
  if (number == kFrame) {
    // Tail calls share a stack pointer, but each has another's thunk for its return address.
    const arch::RegisterNumbers& numbers = arch::traits(program).registers;
    return ir::binary(Op::Add, live(numbers.sp),
                      ir::binary(Op::ShiftLeft, stub_register(numbers.lr, false, program, kernel),
                                 ir::number(32)));
  }
  const arch::StubRegister at = arch::code_traits(program).find_stub_register(number, is_return);
  if (at.is_saved) return ir::read_certain(live(at.base), at.offset, 4, true);
  return at.offset == 0 ? live(at.base) : ir::binary(Op::Add, live(at.base), ir::number(at.offset));
}

void read_through_kprobe(ir::Handler& handler, arch::Cpu kernel) {
  const auto value_of = [&](uint32_t number) {
    return stub_register(number, handler.site.is_return(), handler.site.user()->cpu, kernel);
  };
  // The kernel half of a split handler can read memory in only so many rounds of a loop.
  const bool reads_first = ir::contains(handler.code.body, Op::Loop, Op::Foreach);
  std::map<uint32_t, uint32_t> locals;  // For each register.
  ir::rewrite(handler.code.body, [&](Node& node) {
    if (!node.is(Op::Register, Op::Frame)) return;
    const uint32_t number = node.op == Op::Frame ? kFrame : node.index;
    if (node.op == Op::Register && number > arch::kStubSiteRegister) {
      throw PlacedFailure(handler.place_of(node), "32-bit code has no such register");
    }
    const bool is_kept = reads_first || number == kFrame;
    if (is_kept && !locals.contains(number)) {
      locals[number] = ir::add_local(handler.code, Type::Long);
    }
    node = is_kept ? ir::local(locals[number], Type::Long) : value_of(number);
  });
  if (locals.empty()) return;
  Node all = ir::nothing();
  for (const auto& [number, local] : locals) {
    all.args.push_back(ir::set_local(local, value_of(number)));
  }
  all.args.push_back(std::move(handler.code.body));
  handler.code.body = std::move(all);
}

// A stub in AArch64 code reaches its trigger with all but the pc, x16 and x17 as they were.
void correct_for_uprobe(Node& node, const wire::UserProbe& user) {
  const arch::RegisterNumbers& numbers = arch::traits(user.cpu).registers;
  for (Node& arg : node.args) correct_for_uprobe(arg, user);
  if (node.op == Op::Register && node.index == numbers.pc) {
    node = ir::binary(Op::Add, std::move(node),
                      ir::number(static_cast<int64_t>(user.address - user.trigger_address)));
  } else if (node.op == Op::Frame) {
    // Tail calls share a stack pointer, but not a thunk.
    node = ir::binary(
        Op::Add, ir::register_word(numbers.sp),
        ir::binary(Op::ShiftLeft, ir::register_word(user.selector_register), ir::number(32)));
  }
}

}  // namespace

// The handlers' calls must be inlined.
void read_stub_registers(ir::Program& program, const Target& target) {
  for (ir::Handler& handler : program.handlers) {
    if (handler.site.uses(wire::Mechanism::KprobeStub)) {
      read_through_kprobe(handler, target.facts.cpu);
    } else if (handler.site.is_stub()) {
      correct_for_uprobe(handler.code.body, *handler.site.user());
    }
  }
}

}  // namespace boardtap::compile
