#include "agent/unwind/code.h"

namespace boardtap::agent::unwind {

using arch::Instruction;
using arch::Op;

uint32_t Code::half(Word address) {
  if (address - start_ >= size_) {
    start_ = address & ~Word{sizeof block_ - 1};
    size_ = file_.read(start_, block_, sizeof block_) & ~Word{1};
  }
  if (address - start_ >= size_) {  // Its segment starts inside the block.
    start_ = address & ~Word{1};
    size_ = file_.read(start_, block_, sizeof block_) & ~Word{1};
  }
  return address - start_ < size_ ? block_[(address - start_) / 2] : 0;
}

Code::Range Code::segment(uint32_t type) const {
  for (const auto& one : file_.segments()) {
    if (one.type == type) return {static_cast<Word>(one.address), static_cast<Word>(one.size)};
  }
  return {};
}

bool follows_call(Code& code, Word address, const InstructionSet& set) {
  for (Word size = set.alignment; size <= 4; size += set.alignment) {
    const Instruction last = code.instruction(address - size, set);
    if (last.size == size && last.is_call() && !last.is_malformed) return true;
  }
  return code.traits().follows_link_and_jump(code, address, set);
}

bool saves_link(Code& code, Word from, Word to, const InstructionSet& set) {
  const arch::RegisterNumbers& numbers = set.cpu.registers;
  for (; from < to; from += set.alignment) {
    const Instruction it = code.instruction(from, set);
    if (it.is_store() && it.rn == numbers.sp && !it.is_conditional &&
        (it.has_in_list(numbers.lr) || it.rd2 == numbers.lr)) {
      return true;
    }
  }
  return false;
}

int32_t system_call_at(Code& code, Word address, const InstructionSet& set) {
  const Instruction first = code.instruction(address, set);
  const Instruction second = code.instruction(address + first.size, set);
  const bool sets_number = (first.op == Op::Constant || first.op == Op::MoveLow) &&
                           first.rd == set.cpu.system_call.number_register;
  const bool is_call = second.op == Op::SystemCall && !second.is_conditional;
  return sets_number && !first.is_conditional && is_call ? first.immediate : -1;
}

}  // namespace boardtap::agent::unwind
