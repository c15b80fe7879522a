// An encoding that the architecture leaves unallocated is read as its neighbours are.
#include "arch/arm64/decode.h"

#include "arch/arm64/cpu.h"

namespace boardtap::arch::arm64 {
namespace {

// Register 31 is the stack pointer or the zero register, as the instruction has it.
uint32_t reg_at(uint32_t w, int low, bool may_be_sp = false) {
  return field(w, low, 5) != kSp || may_be_sp ? field(w, low, 5) : kNoRegister;
}

void set(Instruction& it, Op op, uint32_t rd = kNoRegister, uint32_t immediate = 0) {
  it.op = op;
  it.rd = rd;
  it.immediate = static_cast<int32_t>(immediate);
}

void relate_to_pc(Instruction& it, Op op, int32_t distance) {
  it.op = op;
  it.immediate = distance;
  it.is_pc_relative = true;
}

void compute(Instruction& it, uint32_t w, bool sets_flags, bool may_be_sp) {
  const uint32_t rd = reg_at(w, 0, may_be_sp && !sets_flags);
  it.sets_flags = sets_flags;
  set(it, sets_flags && rd == kNoRegister ? Op::Compare : Op::Compute, rd);
}

void data_with_immediate(Instruction& it, uint32_t w) {
  const uint32_t group = field(w, 23, 3);
  const bool sets_flags = group == 2 ? bit(w, 29) : group == 4 && field(w, 29, 2) == 3;
  compute(it, w, sets_flags, group >= 2 && group <= 4);
  if (group <= 1) {
    const int32_t distance = 4 * signed_field(w, 5, 19) + static_cast<int32_t>(field(w, 29, 2));
    relate_to_pc(it, bit(w, 31) ? Op::Page : Op::Address, distance);
  } else if (group == 2 && bit(w, 31) && it.op != Op::Compare) {
    const uint32_t number = field(w, 10, 12) << 12 * field(w, 22, 1);
    set(it, Op::AddImmediate, it.rd, bit(w, 30) ? -number : number);
    it.rn = reg_at(w, 5, true);
  } else if (field(w, 21, 10) == 0x294) {  // movz, with no shift
    set(it, Op::Constant, it.rd, field(w, 5, 16));
  }
}

void data_with_registers(Instruction& it, uint32_t w) {
  const uint32_t group = field(w, 24, 5);
  const bool is_extended = group == 0xb && bit(w, 21);
  if (field(w, 21, 8) == 0xd2) return set(it, Op::Compare);  // ccmp and ccmn
  compute(it, w, group == 0xb ? bit(w, 29) : group == 0xa && field(w, 29, 2) == 3, is_extended);
  if ((w & 0xffe0ffe0) == 0xaa0003e0 && reg_at(w, 16) != kNoRegister) {
    it.op = Op::Move;
    it.rm = reg_at(w, 16);
  } else if (w >> 24 == 0x8b) {
    it.op = Op::Add;
    it.rn = reg_at(w, 5, is_extended);
    it.rm = reg_at(w, 16);
    it.shift = field(w, 21, 3) == 0 ? field(w, 10, 6) : kComplexShift;
  }
}

void branch_to_register(Instruction& it, uint32_t w) {
  const uint32_t kind = field(w, 16, 8);
  if (kind == 0x1f || kind == 0x3f) {
    it.flow = kind == 0x1f ? Flow::IndirectJump : Flow::IndirectCall;
  } else if (kind == 0x5f && !bit(w, 24)) {
    it.flow = Flow::Return;
  } else {
    return set(it, Op::Exception);  // eret
  }
  const bool is_plain = (w & 0x0100fc1f) == 0;
  it.op = is_plain ? Op::Branch : field(w, 11, 5) == 1 ? Op::SignedBranch : Op::Other;
  it.rm = it.flow == Flow::Return && !is_plain ? kLr : reg_at(w, 5);
  it.is_plt_jump = it.flow == Flow::IndirectJump && is_plain && it.rm == 17;
}

void system(Instruction& it, uint32_t w) {
  if (w >> 24 == 0xd4) {
    const uint32_t kind = w & 0xe0001f;
    set(it, kind == 1 ? Op::SystemCall : Op::Exception, kNoRegister, field(w, 5, 16));
    if (kind == 0x200000) it.flow = Flow::Trap;  // brk
  } else if ((w & 0xfffff01f) == 0xd503201f) {
    set(it, Op::Hint, kNoRegister, field(w, 5, 7));
  } else if (w >> 20 == 0xd53) {
    set(it, Op::ReadSystem, reg_at(w, 0), field(w, 5, 16));
  } else if (w >> 20 == 0xd51 || (w & 0xfff8f01f) == 0xd500401f) {
    set(it, Op::WriteSystem);
  }
}

void control(Instruction& it, uint32_t w) {
  if (field(w, 29, 2) == 0) {
    it.flow = bit(w, 31) ? Flow::Call : Flow::Jump;
    return relate_to_pc(it, Op::Branch, 4 * signed_field(w, 0, 26));
  }
  if (w >> 25 == 0x6b) return branch_to_register(it, w);
  if (w >> 24 == 0x54) {
    it.condition = field(w, 0, 4);
    relate_to_pc(it, Op::Branch, 4 * signed_field(w, 5, 19));
  } else if (field(w, 29, 2) == 1) {
    it.rn = reg_at(w, 0);
    relate_to_pc(it, bit(w, 25) ? Op::BranchIfBit : Op::BranchIfZero,
                 4 * signed_field(w, 5, bit(w, 25) ? 14 : 19));
  } else {
    return system(it, w);
  }
  it.flow = Flow::Jump;
  it.is_conditional = true;
}

void index(Instruction& it, int32_t offset, bool is_before, bool writes_back) {
  it.immediate = is_before ? offset : 0;
  it.step = writes_back ? offset : 0;
  it.writes_back = writes_back;
}

void transfer_pair(Instruction& it, uint32_t w) {
  const uint32_t mode = field(w, 23, 2);
  it.width = 4U << (it.is_float ? w >> 30 : w >> 31);
  index(it, it.width * signed_field(w, 15, 7), mode != 1, bit(w, 23));
  it.is_pair = true;
  if (!it.is_float) it.rd2 = reg_at(w, 10);
  // Not ldnp, stnp, ldpsw or stgp.
  if (mode != 0 && (it.is_float || !bit(w, 30))) it.op = bit(w, 22) ? Op::Load : Op::Store;
}

void transfer_one(Instruction& it, uint32_t w) {
  const uint32_t mode = field(w, 10, 2);
  it.width = it.is_float && bit(w, 23) ? 16 : 1U << (w >> 30);
  if (bit(w, 24)) {
    it.immediate = static_cast<int32_t>(it.width * field(w, 10, 12));
  } else if (bit(w, 21) != (mode == 2)) {
    return;  // An atomic operation, or an access with a program's rights.
  } else if (bit(w, 21)) {
    it.rm = reg_at(w, 16);
    it.shift = field(w, 12, 4) == 6 ? 0 : kComplexShift;
  } else {
    index(it, signed_field(w, 12, 9), mode != 1, mode != 0);
  }
  it.op = bit(w, 22) || (bit(w, 23) && !it.is_float) ? Op::Load : Op::Store;
  if ((w & 0xc4c00000) == 0xc0800000) set(it, Op::Preload, kNoRegister, it.immediate);
}

void transfer(Instruction& it, uint32_t w) {
  it.is_float = bit(w, 26);
  set(it, Op::Access, it.is_float ? kNoRegister : reg_at(w, 0));
  if ((w & 0x3b000000) == 0x18000000) {
    it.width = bit(w, 30) ? 8 : 4;
    if (w >> 24 == 0xd8) it.rd = kNoRegister;
    return relate_to_pc(it, w >> 24 == 0xd8 ? Op::Preload : Op::Load, 4 * signed_field(w, 5, 19));
  }
  it.rn = reg_at(w, 5, true);
  if (field(w, 28, 2) == 2) return transfer_pair(it, w);
  if (field(w, 28, 2) == 3) return transfer_one(it, w);
  if (field(w, 24, 6) == 8) {
    it.op = bit(w, 23) ? Op::Ordered : bit(w, 22) ? Op::LoadExclusive : Op::StoreExclusive;
    if (!bit(w, 22) || field(w, 21, 3) == 7) it.rd = reg_at(w, 16);  // The status, or cas's result.
    if (it.op == Op::LoadExclusive) it.rd2 = reg_at(w, 10);
  } else if (it.is_float && bit(w, 23)) {  // Structures of vectors
    it.rm = field(w, 16, 5);
    it.writes_back = true;
  }
}

void floating_point(Instruction& it, uint32_t w) {
  const bool converts = (w & 0x5f20fc00) == 0x1e200000 || (w & 0x5f3e0000) == 0x1e180000;
  const bool is_to_general = field(w, 17, 2) != 1 && field(w, 16, 3) != 7;
  const bool takes_element = (w & 0xbfe0ec00) == 0x0e002c00;
  it.is_float = true;
  if ((converts && is_to_general) || takes_element) set(it, Op::Compute, reg_at(w, 0));
}

}  // namespace

Instruction decode(uint32_t word) {
  Instruction it{.bits = word};
  if (field(word, 27, 2) == 2) {
    bit(word, 26) ? control(it, word) : data_with_immediate(it, word);
  } else if (bit(word, 27) && !bit(word, 25)) {
    transfer(it, word);
  } else if (bit(word, 27)) {
    bit(word, 26) ? floating_point(it, word) : data_with_registers(it, word);
  }
  return it;
}

const InstructionSet kCode{decode, 4, kCpu};

}  // namespace boardtap::arch::arm64
