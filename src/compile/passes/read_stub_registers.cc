// Turns the registers that a stub's handler reads into reads from where the trigger has them.
#include <cstddef>
#include <map>
#include <utility>

#include "compile/ir/placed_failure.h"
#include "compile/passes/passes.h"
#include "compile/stubs/registers.h"
#include "wire/plan/user_plan.h"

namespace boardtap::compile {
namespace {

using wire::StubFrame;

enum Register : uint32_t { R7 = 7, Ip = 12, Sp, Lr, Pc, Cpsr };
constexpr uint32_t kFrame = UINT32_MAX;  // Op::Frame, as if it were a register.

class Rewriter {
 public:
  Rewriter(ir::Handler& handler, arch::Cpu cpu)
      : handler_(handler),
        cpu_(cpu),
        // The kernel half of a split handler can read memory in only so many rounds of a loop.
        reads_first_(ir::any_of(handler.code.body, [](const Node& node) {
          return node.op == Op::Loop || node.op == Op::Foreach;
        })) {}

  void run() {
    visit(handler_.code.body);
    if (locals_.empty()) return;
    Node all = ir::nothing();
    for (const auto& [number, local] : locals_) {
      all.args.push_back(ir::set_local(local, value_of(number)));
    }
    all.args.push_back(std::move(handler_.code.body));
    handler_.code.body = std::move(all);
  }

 private:
  // ftrace follows only a pointer as wide as the kernel's. The upper half is 0.
  Node live(uint32_t number) const {
    return register_at_trigger(cpu_, number, arch::traits(cpu_).word_size);
  }

  Node saved(size_t offset) const { return read_certain(live(Sp), offset, 4, true); }

  Node value_of(uint32_t number) const {
    const bool is_return = handler_.site.trigger() == wire::Trigger::UserReturn;
    switch (number) {
      case R7:
        return saved(offsetof(StubFrame, r7));
      case Ip:
        return saved(offsetof(StubFrame, ip));
      case Sp:
        return ir::binary(Op::Add, live(Sp), ir::number(sizeof(StubFrame)));
      case Lr:
        return saved(is_return ? offsetof(StubFrame, return_address) : offsetof(StubFrame, lr));
      case Pc:
        return is_return ? saved(offsetof(StubFrame, return_address)) : live(Lr);
      case Cpsr:
        return saved(offsetof(StubFrame, cpsr));
      case kFrame:
        // Tail calls share a stack pointer, but each has another's thunk for its return address.
        return ir::binary(
            Op::Add, live(Sp),
            ir::binary(Op::ShiftLeft, saved(offsetof(StubFrame, lr)), ir::number(32)));
      default:
        return live(number == kSiteRegister ? uint32_t{Lr} : number);
    }
  }

  void visit(Node& node) {
    for (Node& arg : node.args) visit(arg);
    if (node.op != Op::Register && node.op != Op::Frame) return;
    const uint32_t number = node.op == Op::Frame ? kFrame : node.index;
    if (node.op == Op::Register && number > kSiteRegister) {
      throw PlacedFailure(handler_.place_of(node), "32-bit code has no such register");
    }
    if (!reads_first_ && number != kFrame) {
      node = value_of(number);
      return;
    }
    if (!locals_.contains(number)) locals_[number] = ir::add_local(handler_.code, Type::Long);
    node = ir::local(locals_[number], Type::Long);
  }

  ir::Handler& handler_;
  arch::Cpu cpu_;
  bool reads_first_;
  std::map<uint32_t, uint32_t> locals_;  // For each register.
};

// A stub in AArch64 code reaches its trigger with all but the pc, x16 and x17 as they were.
void correct_for_uprobe(Node& node, const wire::UserProbe& user) {
  const arch::RegisterNumbers& numbers = arch::traits(user.cpu).registers;
  for (Node& arg : node.args) correct_for_uprobe(arg, user);
  const auto live = [](uint32_t number) { return ir::indexed(Op::Register, Type::Long, number); };
  if (node.op == Op::Register && node.index == numbers.pc) {
    node = ir::binary(Op::Add, std::move(node),
                      ir::number(static_cast<int64_t>(user.address - user.trigger_address)));
  } else if (node.op == Op::Frame) {
    // Tail calls share a stack pointer, but not a thunk.
    node = ir::binary(Op::Add, live(numbers.sp),
                      ir::binary(Op::ShiftLeft, live(user.selector_register), ir::number(32)));
  }
}

}  // namespace

// The handlers' calls must be inlined.
void read_stub_registers(ir::Program& program, const Target& target) {
  for (ir::Handler& handler : program.handlers) {
    if (handler.site.uses(wire::Mechanism::KprobeStub)) {
      Rewriter(handler, target.facts.cpu).run();
    } else if (handler.site.is_stub()) {
      correct_for_uprobe(handler.code.body, *handler.site.user());
    }
  }
}

}  // namespace boardtap::compile
