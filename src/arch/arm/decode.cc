// An encoding that the architecture leaves undefined or unpredictable is read as its neighbours
// are.
#include "arch/arm/decode.h"

#include <bit>

#include "arch/arm/cpu.h"

namespace boardtap::arch::arm {
namespace {

uint32_t reg_at(uint32_t word, int low) { return field(word, low, 4); }

int32_t directed(bool is_up, uint32_t size) { return static_cast<int32_t>(is_up ? size : -size); }

void set(Instruction& it, Op op, uint32_t rd = kNoRegister, uint32_t rn = kNoRegister,
         uint32_t immediate = 0) {
  it.op = op;
  it.rd = rd;
  it.rn = rn;
  it.immediate = static_cast<int32_t>(immediate);
}

void set_condition(Instruction& it, uint32_t condition) {
  it.condition = condition;
  it.is_conditional = condition != Always;
}

// `distance` is from the instruction's own address.
void branch(Instruction& it, Flow flow, int32_t distance) {
  it.op = Op::Branch;
  it.flow = flow;
  it.immediate = distance;
  it.is_pc_relative = true;
}

void branch_to_register(Instruction& it, uint32_t rm, bool links) {
  it.op = Op::Branch;
  it.rm = rm;
  it.flow = links ? Flow::IndirectCall : rm == Lr ? Flow::Return : Flow::IndirectJump;
}

void trap(Instruction& it) {
  it.op = Op::Exception;
  it.flow = Flow::Trap;
}

// For an instruction that has the pc as its result.
void leave(Instruction& it) {
  const bool returns = it.op == Op::LoadMultiple || (it.op == Op::Load && it.rn == Sp) ||
                       (it.op == Op::Move && it.rm == Lr && !it.sets_flags);
  it.flow = returns ? Flow::Return : Flow::IndirectJump;
}

void transfer(Instruction& it, bool loads, uint32_t rd, uint32_t rn, uint32_t width,
              uint32_t offset = 0) {
  set(it, loads ? Op::Load : Op::Store, rd, rn, offset);
  it.width = width;
}

// Turns the offset of a transfer into that of any addressing mode.
void index(Instruction& it, bool is_before, bool is_up, bool writes_back) {
  const int32_t offset = directed(is_up, it.immediate);
  it.immediate = is_before ? offset : 0;
  it.step = writes_back ? offset : 0;
  it.writes_back = writes_back;
  if (it.rm != kNoRegister && (!is_up || !is_before)) it.shift = kComplexShift;
}

// Bits 24, 23 and 21 give the mode in ARM code, and for Thumb's pairs and coprocessors.
void index_by_bits(Instruction& it, uint32_t w) {
  index(it, bit(w, 24), bit(w, 23), bit(w, 21) || (!bit(w, 24) && !it.is_float));
}

// Where the pc is the base. It reads as 8 bytes ahead in ARM code, and 4 in Thumb code.
void relate_to_pc(Instruction& it, bool is_thumb) {
  if (it.rn != Pc || it.rm != kNoRegister || it.writes_back) return;
  it.is_pc_relative = true;
  it.aligns_pc = is_thumb;
  it.immediate = static_cast<int32_t>(static_cast<uint32_t>(it.immediate) + (is_thumb ? 4 : 8));
}

// ldm and stm, which ARM and 32-bit Thumb encode alike.
void multiple(Instruction& it, uint32_t w) {
  const auto size = static_cast<uint32_t>(4 * std::popcount(w & 0xffff));
  const bool is_up = bit(w, 23);
  set(it, bit(w, 20) ? Op::LoadMultiple : Op::StoreMultiple, kNoRegister, reg_at(w, 16),
      (is_up ? 0 : -size) + (bit(w, 24) == is_up ? 4 : 0));
  it.registers = w & 0xffff;
  it.width = 4;
  it.writes_back = bit(w, 21);
  it.step = it.writes_back ? directed(is_up, size) : 0;
  if (bit(w, 20) && bit(w, Pc)) leave(it);
}

// So they do the instructions of coprocessors, which include floating point.
void coprocessor(Instruction& it, uint32_t w, bool is_thumb) {
  it.is_float = true;
  if (bit(w, 25)) {  // mrc, which with the pc sets the flags
    const bool has_result = (w & 0x01100010) == 0x00100010 && reg_at(w, 12) != Pc;
    if (has_result) set(it, Op::Compute, reg_at(w, 12));
  } else if ((w & 0x01a00000) != 0) {  // ldc and stc: vldr, vpush and their like
    transfer(it, bit(w, 20), kNoRegister, reg_at(w, 16), 0, 4 * field(w, 0, 8));
    index_by_bits(it, w);
    if (bit(w, 24) && w >> 28 != 0xf) relate_to_pc(it, is_thumb);
  } else if (bit(w, 20)) {  // mrrc
    set(it, Op::Compute, reg_at(w, 12));
    it.rd2 = reg_at(w, 16);
  } else {
    it.rn = reg_at(w, 16);
  }
}

// Multiplies, exclusives, and transfers of halfwords, signed bytes and pairs.
void arm_extra(Instruction& it, uint32_t w) {
  const uint32_t rd = reg_at(w, 12);
  const uint32_t rn = reg_at(w, 16);
  if (field(w, 5, 2) == 0) {
    if (bit(w, 24)) {
      const Op exclusive = bit(w, 20) ? Op::LoadExclusive : Op::StoreExclusive;
      set(it, bit(w, 23) ? exclusive : Op::Access, rd, rn);
      if (field(w, 20, 4) == 0xb) it.rd2 = rd + 1;
    } else {
      set(it, Op::Compute, rn);
      if (bit(w, 23) || field(w, 21, 2) == 2) it.rd2 = rd;
    }
    return;
  }
  const bool is_pair = !bit(w, 20) && bit(w, 6);
  transfer(it, is_pair ? !bit(w, 5) : bit(w, 20), rd, rn, is_pair ? 4 : 1 + field(w, 5, 1),
           bit(w, 22) ? field(w, 8, 4) << 4 | field(w, 0, 4) : 0);
  it.is_pair = is_pair;
  if (is_pair) it.rd2 = rd + 1;
  if (!bit(w, 22)) it.rm = reg_at(w, 0);
  index_by_bits(it, w);
  relate_to_pc(it, false);
  if (it.op != Op::Load || rd != Pc) return;
  leave(it);
  it.is_malformed = true;
}

// These have the place of comparisons that would not set the flags.
void arm_miscellaneous(Instruction& it, uint32_t w) {
  const uint32_t rd = reg_at(w, 12);
  const uint32_t kind = field(w, 4, 4);
  if (bit(w, 25)) {
    const uint32_t half = field(w, 16, 4) << 12 | field(w, 0, 12);
    if (!bit(w, 21)) return set(it, bit(w, 22) ? Op::MoveTop : Op::MoveLow, rd, kNoRegister, half);
    if (field(w, 8, 15) == 0x20f0) set(it, Op::Hint, kNoRegister, kNoRegister, field(w, 0, 8));
  } else if ((w & 0x0fffffd0) == 0x012fff10) {
    branch_to_register(it, reg_at(w, 0), bit(w, 5));
  } else if (kind >= 8) {  // Multiplies of halfwords
    set(it, Op::Compute, reg_at(w, 16));
    if (field(w, 21, 2) == 2) it.rd2 = rd;
  } else if (kind == 7 && field(w, 21, 2) == 1) {  // bkpt
    set(it, Op::Exception);
  } else if (kind == 0 ? !bit(w, 21) : kind == 1 || kind == 4 || kind == 5) {  // mrs, clz, qadd
    set(it, Op::Compute, rd);
  }
}

void arm_second_register(Instruction& it, uint32_t w) {
  it.rm = reg_at(w, 0);
  it.shift = field(w, 4, 3) == 0 ? field(w, 7, 5) : kComplexShift;
}

void arm_data(Instruction& it, uint32_t w) {
  enum : uint32_t { Sub = 2, Add = 4, Or = 12, Move = 13, Not = 15 };
  const uint32_t operation = field(w, 21, 4);
  const bool compares = operation >> 2 == 2;
  if (!bit(w, 25) && bit(w, 7) && bit(w, 4)) return arm_extra(it, w);
  if (compares && !bit(w, 20)) return arm_miscellaneous(it, w);
  const uint32_t rd = compares ? kNoRegister : reg_at(w, 12);
  const uint32_t rn = operation == Move || operation == Not ? kNoRegister : reg_at(w, 16);
  set(it, compares ? Op::Compare : Op::Compute, rd, rn);
  it.sets_flags = bit(w, 20);
  if (bit(w, 25)) {
    const uint32_t number = std::rotr(field(w, 0, 8), static_cast<int>(2 * field(w, 8, 4)));
    if (operation == Move) set(it, Op::Constant, rd, rn, number);
    if (operation == Or) set(it, Op::OrImmediate, rd, rn, number);
    if (operation == Add || operation == Sub) {
      set(it, Op::AddImmediate, rd, rn, operation == Add ? number : -number);
      relate_to_pc(it, false);
    }
  } else {
    arm_second_register(it, w);
    if (operation == Add) it.op = Op::Add;
    if (operation == Move && it.shift == 0) it.op = Op::Move;
  }
  if (rd != Pc) return;
  leave(it);
  it.is_malformed = reg_at(w, 16) == Sp;
}

void arm_media(Instruction& it, uint32_t w) {
  const uint32_t operation = field(w, 20, 5);
  if (operation == 0x1f && field(w, 5, 3) == 7) return trap(it);
  const bool multiplies = operation >= 0x10 && operation <= 0x18;
  set(it, Op::Compute, reg_at(w, multiplies ? 16 : 12));
  if (operation == 0x14) it.rd2 = reg_at(w, 12);
}

void arm_transfer(Instruction& it, uint32_t w) {
  transfer(it, bit(w, 20), reg_at(w, 12), reg_at(w, 16), bit(w, 22) ? 1 : 4,
           bit(w, 25) ? 0 : field(w, 0, 12));
  if (bit(w, 25)) arm_second_register(it, w);
  index_by_bits(it, w);
  relate_to_pc(it, false);
  if (it.op == Op::Load && it.rd == Pc) leave(it);
  it.is_plt_jump = field(w, 12, 16) == 0x5bcf;  // ldr pc, [ip, #N]!
}

// add, cmp, mov, bx and blx, which can name any register.
void thumb_high_registers(Instruction& it, uint32_t w) {
  const uint32_t rd = field(w, 7, 1) << 3 | field(w, 0, 3);
  const uint32_t operation = field(w, 8, 2);
  it.rm = reg_at(w, 3);
  if (operation == 3) {
    branch_to_register(it, it.rm, bit(w, 7));
    it.is_malformed = field(w, 0, 3) != 0;
    if (it.rm != Pc || bit(w, 7) || it.is_malformed) return;
    branch(it, Flow::Jump, 4);  // A veneer, which goes on as ARM code.
    it.switches_set = true;
  } else if (operation == 1) {
    set(it, Op::Compare, kNoRegister, rd);
  } else {
    set(it, operation == 0 ? Op::Add : Op::Move, rd, operation == 0 ? rd : kNoRegister);
    if (rd == Pc) leave(it);
  }
}

void thumb_miscellaneous(Instruction& it, uint32_t w) {
  const uint32_t byte = field(w, 0, 8);
  switch (field(w, 8, 4)) {
    case 0x0:
      return set(it, Op::AddImmediate, Sp, Sp, directed(!bit(w, 7), 4 * field(w, 0, 7)));
    case 0x1:
    case 0x3:
    case 0x9:
    case 0xb:
      branch(it, Flow::Jump, static_cast<int32_t>(field(w, 9, 1) << 6 | field(w, 3, 5) << 1) + 4);
      it.op = Op::BranchIfZero;
      it.rn = field(w, 0, 3);
      it.is_conditional = true;
      return;
    case 0x2:  // Extensions, and reversals of bytes
    case 0xa:
      return set(it, Op::Compute, field(w, 0, 3));
    case 0x4:  // push
    case 0x5:
      return multiple(it, 0xe92d0000 | field(w, 8, 1) << Lr | byte);
    case 0xc:  // pop
    case 0xd:
      return multiple(it, 0xe8bd0000 | field(w, 8, 1) << Pc | byte);
    case 0x6:
      if ((byte & ~8U) == 0x50) set(it, Op::SetEndian, kNoRegister, kNoRegister, field(w, 3, 1));
      return;
    case 0xe:  // bkpt
      return set(it, Op::Exception);
    case 0xf:
      if (field(w, 0, 4) == 0) return set(it, Op::Hint, kNoRegister, kNoRegister, field(w, 4, 4));
      return set(it, Op::IfThen, kNoRegister, kNoRegister, 4 - std::countr_zero(w));
    default:
      return;
  }
}

void thumb_short_data(Instruction& it, uint32_t w) {
  const uint32_t low = field(w, 0, 3);
  const uint32_t high = field(w, 8, 3);
  const uint32_t byte = field(w, 0, 8);
  const uint32_t group = w >> 11;
  it.sets_flags = true;  // Outside an IT block.
  if (group == 3 && bit(w, 10)) {
    set(it, Op::AddImmediate, low, field(w, 3, 3), directed(!bit(w, 9), field(w, 6, 3)));
  } else if (group == 3) {
    set(it, bit(w, 9) ? Op::Compute : Op::Add, low, field(w, 3, 3));
    it.rm = field(w, 6, 3);
  } else if (group == 4) {
    set(it, Op::Constant, high, kNoRegister, byte);
  } else if (group == 6 || group == 7) {
    set(it, Op::AddImmediate, high, high, directed(group == 6, byte));
  } else if (group == 5 || w >> 6 == 0x108 || w >> 7 == 0x85) {  // cmp, tst and cmn
    set(it, Op::Compare);
  } else {
    set(it, Op::Compute, low);
  }
}

void thumb_short(Instruction& it, uint32_t w) {
  const uint32_t low = field(w, 0, 3);
  const uint32_t base = field(w, 3, 3);
  const uint32_t high = field(w, 8, 3);
  const uint32_t byte = field(w, 0, 8);
  const bool loads = bit(w, 11);
  if (w < 0x4400) return thumb_short_data(it, w);
  switch (w >> 12) {
    case 0x4:
      if (!loads) return thumb_high_registers(it, w);
      transfer(it, true, high, Pc, 4, 4 * byte);
      return relate_to_pc(it, true);
    case 0x5:
      it.rm = field(w, 6, 3);
      return transfer(it, field(w, 9, 3) >= 3, low, base, 0x21241124 >> 4 * field(w, 9, 3) & 7);
    case 0x6:
    case 0x7:
    case 0x8: {
      const uint32_t width = w >> 12 == 6 ? 4 : (w >> 12) - 6;
      return transfer(it, loads, low, base, width, width * field(w, 6, 5));
    }
    case 0x9:
      return transfer(it, loads, high, Sp, 4, 4 * byte);
    case 0xa:
      set(it, Op::AddImmediate, high, bit(w, 11) ? Sp : Pc, 4 * byte);
      return relate_to_pc(it, true);
    case 0xb:
      return thumb_miscellaneous(it, w);
    case 0xc: {
      const uint32_t writes_back = loads && bit(byte, static_cast<int>(high)) ? 0 : 1;
      return multiple(it,
                      0xe8800000 | writes_back << 21 | field(w, 11, 1) << 20 | high << 16 | byte);
    }
    case 0xd:
      if (field(w, 8, 4) == 0xe) return trap(it);
      if (field(w, 8, 4) == 0xf) return set(it, Op::SystemCall, kNoRegister, kNoRegister, byte);
      set_condition(it, field(w, 8, 4));
      return branch(it, Flow::Jump, 2 * signed_field(w, 0, 8) + 4);
    default:
      return branch(it, Flow::Jump, 2 * signed_field(w, 0, 11) + 4);
  }
}

void thumb_control(Instruction& it, uint32_t w) {
  const uint32_t sign = field(w, 26, 1);
  const uint32_t j1 = field(w, 13, 1);
  const uint32_t j2 = field(w, 11, 1);
  const uint32_t low = field(w, 0, 11);
  if (bit(w, 14) || bit(w, 12)) {
    const uint32_t top = sign << 2 | (j1 ^ sign ^ 1) << 1 | (j2 ^ sign ^ 1);
    const uint32_t halves = top << 21 | field(w, 16, 10) << 11 | low;
    it.switches_set = it.aligns_pc = !bit(w, 12);
    branch(it, bit(w, 14) ? Flow::Call : Flow::Jump, 2 * signed_field(halves, 0, 24) + 4);
  } else if (field(w, 22, 4) < Always) {
    const uint32_t halves = sign << 19 | j2 << 18 | j1 << 17 | field(w, 16, 6) << 11 | low;
    set_condition(it, field(w, 22, 4));
    branch(it, Flow::Jump, 2 * signed_field(halves, 0, 20) + 4);
  } else if (sign != 0) {  // udf, smc and hvc
    w >> 20 == 0xf7f && j1 != 0 ? trap(it) : set(it, Op::Exception);
  } else if (w >> 8 == 0xf3af80) {
    set(it, Op::Hint, kNoRegister, kNoRegister, field(w, 0, 8));
  } else if (field(w, 21, 5) == 0x1f) {  // mrs
    set(it, Op::Compute, reg_at(w, 8));
  }
}

void thumb_immediate(Instruction& it, uint32_t w) {
  enum : uint32_t { Or = 2, Add = 8, Sub = 13, AddW = 16, MoveW = 18, SubW = 21, MoveT = 22 };
  const uint32_t rd = reg_at(w, 8);
  const uint32_t rn = reg_at(w, 16);
  const uint32_t operation = field(w, 21, 5);
  uint32_t number = field(w, 26, 1) << 11 | field(w, 12, 3) << 8 | field(w, 0, 8);
  set(it, Op::Compute, rd);
  if (!bit(w, 25)) {
    it.sets_flags = bit(w, 20);
    if (rd == Pc) return set(it, Op::Compare);
    if (number >= 0x100 && number < 0x400) return;  // A byte, repeated.
    if (number >= 0x400) number = std::rotr(0x80 | (number & 0x7f), static_cast<int>(number >> 7));
  } else if (bit(w, 20)) {
    return;
  }
  if (operation == Or) {
    set(it, rn == Pc ? Op::Constant : Op::OrImmediate, rd, rn == Pc ? kNoRegister : rn, number);
  } else if (operation == MoveW || operation == MoveT) {
    set(it, operation == MoveW ? Op::MoveLow : Op::MoveTop, rd, kNoRegister, rn << 12 | number);
  } else if (operation == Add || operation == Sub || operation == AddW || operation == SubW) {
    set(it, Op::AddImmediate, rd, rn, operation == Add || operation == AddW ? number : -number);
    if (bit(w, 25)) relate_to_pc(it, true);
  }
}

void thumb_shifted_register(Instruction& it, uint32_t w) {
  const uint32_t operation = field(w, 21, 4);
  it.sets_flags = bit(w, 20);
  if (reg_at(w, 8) == Pc) return set(it, Op::Compare);
  set(it, Op::Compute, reg_at(w, 8));
  it.rm = reg_at(w, 0);
  it.shift = field(w, 4, 2) == 0 ? field(w, 12, 3) << 2 | field(w, 6, 2) : kComplexShift;
  if (operation == 8) set(it, Op::Add, it.rd, reg_at(w, 16));
  if (operation == 2 && reg_at(w, 16) == Pc && it.shift == 0) it.op = Op::Move;
}

// Pairs, exclusives and tables of branches.
void thumb_dual(Instruction& it, uint32_t w) {
  const uint32_t rn = reg_at(w, 16);
  if (bit(w, 24) || bit(w, 21)) {
    transfer(it, bit(w, 20), reg_at(w, 12), rn, 4, 4 * field(w, 0, 8));
    it.rd2 = reg_at(w, 8);
    it.is_pair = true;
    index_by_bits(it, w);
    relate_to_pc(it, true);
  } else if (!bit(w, 20)) {
    set(it, Op::StoreExclusive, reg_at(w, bit(w, 23) ? 0 : 8), rn);
  } else if (bit(w, 23) && field(w, 5, 11) == 0x780) {
    set(it, Op::BranchTable, kNoRegister, rn);
    it.rm = reg_at(w, 0);
    it.width = 1 + field(w, 4, 1);
    it.flow = Flow::IndirectJump;
  } else {
    set(it, Op::LoadExclusive, reg_at(w, 12), rn);
    if (bit(w, 23) && field(w, 4, 2) == 3) it.rd2 = reg_at(w, 8);
  }
}

void thumb_transfer(Instruction& it, uint32_t w) {
  const uint32_t rn = reg_at(w, 16);
  if (bit(w, 24) && !bit(w, 20)) {  // NEON's elements and structures
    set(it, Op::Access, kNoRegister, rn);
    it.is_float = true;
    it.rm = reg_at(w, 0);
    it.writes_back = it.rm != Pc;
    return;
  }
  transfer(it, bit(w, 20), reg_at(w, 12), rn, 1U << field(w, 21, 2), field(w, 0, 12));
  if (bit(w, 23) || rn == Pc) {
    index(it, true, bit(w, 23), false);
    relate_to_pc(it, true);
  } else if (bit(w, 11)) {
    it.immediate &= 0xff;
    index(it, bit(w, 10), bit(w, 9), bit(w, 8));
  } else {
    it.immediate = 0;
    it.rm = reg_at(w, 0);
    it.shift = field(w, 4, 2);
  }
  if (it.op != Op::Load || it.rd != Pc) return;
  it.is_malformed = it.width == 4 && bit(w, 24);
  if (it.width == 4) return leave(it);
  it.op = Op::Preload;
  it.rd = kNoRegister;
}

void thumb_long(Instruction& it, uint32_t w) {
  switch (field(w, 25, 4)) {
    case 0x4:
      return bit(w, 22) ? thumb_dual(it, w) : multiple(it, w);
    case 0x5:
      return thumb_shifted_register(it, w);
    case 0x6:
    case 0x7:
    case 0xe:
    case 0xf:
      return coprocessor(it, w, true);
    case 0xc:
      return thumb_transfer(it, w);
    case 0xd:  // Shifts by a register, extensions, multiplies and divisions
      set(it, Op::Compute, reg_at(w, 8));
      if (field(w, 23, 2) == 3 && reg_at(w, 12) != Pc) it.rd2 = reg_at(w, 12);
      return;
    default:
      return bit(w, 15) ? thumb_control(it, w) : thumb_immediate(it, w);
  }
}

}  // namespace

Instruction decode_arm(uint32_t word) {
  Instruction it{.bits = word};
  const uint32_t group = field(word, 25, 3);
  const int32_t distance = 4 * signed_field(word, 0, 24) + 8;
  if (word >> 28 > Always) {
    it.switches_set = group == 5;
    if (group == 5) branch(it, Flow::Call, distance + (bit(word, 24) ? 2 : 0));
    if ((word & ~0x200U) == 0xf1010000) {
      set(it, Op::SetEndian, kNoRegister, kNoRegister, field(word, 9, 1));
    }
    return it;
  }
  set_condition(it, word >> 28);
  if (group <= 1) {
    arm_data(it, word);
  } else if (group <= 3) {
    group == 3 && bit(word, 4) ? arm_media(it, word) : arm_transfer(it, word);
  } else if (group == 4) {
    multiple(it, word);
  } else if (group == 5) {
    branch(it, bit(word, 24) ? Flow::Call : Flow::Jump, distance);
  } else if (field(word, 24, 4) == 0xf) {
    set(it, Op::SystemCall, kNoRegister, kNoRegister, field(word, 0, 24));
  } else {
    coprocessor(it, word, false);
  }
  return it;
}

Instruction decode_thumb(uint32_t word) {
  Instruction it{.bits = word & 0xffff};
  if (starts_long_thumb(it.bits)) {
    it.bits = std::rotl(word, 16);
    thumb_long(it, it.bits);
  } else {
    it.size = 2;
    thumb_short(it, it.bits);
  }
  return it;
}

const InstructionSet kArmCode{decode_arm, 4, kCpu, &kThumbCode};
const InstructionSet kThumbCode{decode_thumb, 2, kCpu, &kArmCode};

}  // namespace boardtap::arch::arm
