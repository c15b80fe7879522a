// The copy of the kernel's stack that a backtrace is made from, as wire/runtime/stack.h describes
// it.
#include <cstddef>

#include "compile/bpf/emitter.h"
#include "compile/ir/build.h"
#include "wire/runtime/stack.h"

namespace boardtap::compile::bpf {
namespace {

using wire::StackCopy;
using wire::Trigger;

constexpr int32_t kCopiedBytes = 4096;
constexpr int32_t kWalkedBytes = 127 * 8;

}  // namespace

uint32_t Emitter::stack_size() const {
  return sizeof(StackCopy) + (cpu().kernel.has_frame_records ? kWalkedBytes : kCopiedBytes);
}

// Without frame records, the kernel's own unwinder goes wrong at a function's entry and in a
// tracepoint, so the agent gets the bytes.
void Emitter::append_stack() {
  const auto temporaries = frame_.temporaries();
  const bool is_walked = cpu().kernel.has_frame_records;
  const arch::RegisterNumbers& numbers = cpu().registers;
  const Trigger trigger = site().trigger();
  const bool has_registers = trigger != Trigger::Tracepoint && trigger != Trigger::Event;
  const Address item = open_item(wire::ItemKind::Context, static_cast<uint32_t>(Intrinsic::Stack),
                                 stack_size(), false);
  const Address copy = item + sizeof(wire::ItemHeader);
  const Address bytes = copy + sizeof(StackCopy);
  const auto put = [&](size_t field, const Node& value) {
    number(value);
    code_.store(copy + static_cast<int64_t>(field), R0);
  };
  const auto put_register = [&](size_t field, uint32_t index) {
    put(field,
        has_registers && index != arch::kNoRegister ? ir::register_word(index) : ir::number(0));
  };
  put_register(offsetof(StackCopy, pc), numbers.pc);
  put_register(offsetof(StackCopy, lr), numbers.lr);
  put_register(offsetof(StackCopy, fp), numbers.fp);
  put_register(offsetof(StackCopy, thumb_fp), numbers.thumb_fp);
  code_.store(copy + offsetof(StackCopy, word_size), static_cast<int32_t>(cpu().word_size), 4);
  code_.store(copy + offsetof(StackCopy, is_walked), is_walked ? 1 : 0, 4);

  const Label taken = code_.label();
  const Address sp = copy + offsetof(StackCopy, sp);
  if (is_walked) {
    code_.store(sp, 0);
    code_.move(R1, kContext);
    code_.pointer(R2, bytes);
    code_.constant(R3, kWalkedBytes);
    code_.constant(R4, 0);
    code_.call(BPF_FUNC_get_stack);
    code_.jump_if(BPF_JLE, R0, kWalkedBytes, taken);
  } else {
    if (has_registers) {
      put(offsetof(StackCopy, sp), ir::make(Op::Frame, Type::Long));
    } else {
      put(offsetof(StackCopy, pc), {.op = Op::KernelAddress,
                                    .type = Type::Long,
                                    .number = site().as<wire::Tracepoint>()->frame_code});
      code_.alu32(BPF_MOV, R0, kContext);
      code_.store(sp, R0);
    }
    const auto thread_size = static_cast<int32_t>(wire::kStackWords * cpu().word_size);
    const Address size = frame_.word();
    code_.load(R3, sp);
    code_.move(R0, R3);
    code_.alu(BPF_AND, R0, thread_size - 1);
    code_.constant(R2, thread_size);
    code_.alu(BPF_SUB, R2, R0);
    code_.unless(BPF_JLE, R2, kCopiedBytes, [&] { code_.constant(R2, kCopiedBytes); });
    code_.store(size, R2);
    code_.pointer(R1, bytes);
    code_.call(read_helper(false, false));
    code_.move(R1, R0);
    code_.load(R0, size);
    code_.jump_if(BPF_JEQ, R1, 0, taken);
  }
  code_.constant(R0, 0);
  code_.bind(taken);
  code_.alu(BPF_ADD, R0, sizeof(StackCopy));
  close_item(item);
}

// The agent has set that ring to add the program's registers and stack to whatever it is sent.
void Emitter::send_user_stack() {
  if (is_stack_only()) to_stack(Frame::kBounce, record_, sizeof(uint64_t));
  code_.call(BPF_FUNC_get_smp_processor_id);
  code_.alu32(BPF_MOV, R3, R0);
  code_.alu32(BPF_ADD, R3, static_cast<int32_t>(target_.facts.cpus));
  code_.move(R1, kContext);
  code_.relocated(R2, wire::Relocation::Kind::Map, wire::kRecordMap);
  code_.pointer(R4, is_stack_only() ? Frame::kBounce : record_);
  code_.constant(R5, sizeof(uint64_t));
  code_.call(BPF_FUNC_perf_event_output);
}

}  // namespace boardtap::compile::bpf
