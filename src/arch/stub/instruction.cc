#include "arch/stub/instruction.h"

namespace boardtap::arch::stub {
namespace {

using Kind = Instruction::Kind;

constexpr uint32_t kNever = 15;  // In place of a condition, it marks other ARM instructions.

uint32_t extended(uint32_t value, uint32_t bits) {
  const uint32_t sign = 1U << (bits - 1);
  return (value ^ sign) - sign;
}

Reg reg_at(uint32_t bits, uint32_t lowest) { return static_cast<Reg>(bits >> lowest & 15); }

// The pc as a literal's base.
uint32_t aligned_pc(const Instruction& it) { return (it.address + 4) & ~3U; }

void set(Instruction& it, Kind kind, uint32_t target = 0, Reg reg = R0) {
  it.kind = kind;
  it.target = target;
  it.reg = reg;
}

// add, cmp, mov, bx and blx, which can name any register.
void decode_high_registers(Instruction& it) {
  const uint32_t op = it.bits >> 8 & 3;
  const Reg from = reg_at(it.bits, 3);
  const auto to = static_cast<Reg>((it.bits >> 4 & 8) | (it.bits & 7));
  if (op == 3) {
    const bool links = (it.bits & 0x80) != 0;
    const bool is_odd = from == Pc || (links && from == Lr);
    return set(it, is_odd ? Kind::Other : links ? Kind::CallRegister : Kind::Leave, 0, from);
  }
  if (to == Pc) return set(it, op == 2 && from != Pc ? Kind::Leave : Kind::Other);
  if (from != Pc) return;
  if (op == 1 || to == Sp) return set(it, Kind::Other);
  set(it, op == 0 ? Kind::AddAddress : Kind::Address, it.address + 4, to);
}

void decode_narrow(Instruction& it) {
  const uint32_t bits = it.bits;
  const uint32_t pc = it.address + 5;
  const auto low = static_cast<Reg>(bits >> 8 & 7);
  if ((bits & 0xfc00) == 0x4400) return decode_high_registers(it);
  if ((bits & 0xf800) == 0x4800) return set(it, Kind::Load, aligned_pc(it) + (bits & 255) * 4, low);
  if ((bits & 0xf800) == 0xa000) {
    return set(it, Kind::Address, aligned_pc(it) + (bits & 255) * 4, low);
  }
  if ((bits & 0xf500) == 0xb100) {
    return set(it, Kind::BranchIfZero, pc + ((bits >> 3 & 0x40) | (bits >> 2 & 0x3e)));
  }
  if ((bits & 0xff00) == 0xbd00) return set(it, Kind::Leave);
  if ((bits & 0xff00) == 0xbe00 || (bits & 0xff00) == 0xde00) return set(it, Kind::Other);
  if ((bits & 0xff00) == 0xbf00 && (bits & 15) != 0) return set(it, Kind::IfThen);
  if ((bits & 0xff00) == 0xdf00) return set(it, Kind::SystemCall);
  if ((bits & 0xf000) == 0xd000) {
    it.when = bits >> 8 & 15;
    return set(it, Kind::Branch, pc + extended((bits & 255) * 2, 9));
  }
  if ((bits & 0xf800) == 0xe000) set(it, Kind::Branch, pc + extended((bits & 0x7ff) * 2, 12));
}

void decode_wide_branch(Instruction& it, uint32_t first, uint32_t second) {
  const uint32_t sign = first >> 10 & 1;
  const uint32_t j1 = second >> 13 & 1;
  const uint32_t j2 = second >> 11 & 1;
  const uint32_t low = (second & 0x7ff) * 2;
  if ((second & 0x5000) == 0) {
    if ((first & 0x0380) == 0x0380) {
      // Hints, barriers and moves of the flags, or else traps.
      if ((first & 0x0400) != 0) set(it, Kind::Other);
      return;
    }
    it.when = first >> 6 & 15;
    const uint32_t distance = sign << 20 | j2 << 19 | j1 << 18 | (first & 63) << 12 | low;
    return set(it, Kind::Branch, it.address + 5 + extended(distance, 21));
  }
  const uint32_t distance = extended(
      sign << 24 | (j1 ^ sign ^ 1) << 23 | (j2 ^ sign ^ 1) << 22 | (first & 0x3ff) << 12 | low, 25);
  if ((second & 0x1000) == 0) return set(it, Kind::Call, aligned_pc(it) + distance);
  set(it, (second & 0x4000) != 0 ? Kind::Call : Kind::Branch, it.address + 5 + distance);
}

void decode_wide(Instruction& it) {
  const uint32_t first = it.bits >> 16;
  const uint32_t second = it.bits & 0xffff;
  const Reg value = reg_at(second, 12);
  const auto literal = [&](uint32_t distance) {
    return (first & 0x80) != 0 ? aligned_pc(it) + distance : aligned_pc(it) - distance;
  };
  if ((first & 0xf800) == 0xf000 && (second & 0x8000) != 0) {
    return decode_wide_branch(it, first, second);
  }
  if ((first & 0xfbff) == 0xf20f || (first & 0xfbff) == 0xf2af) {
    const uint32_t distance = (first << 1 & 0x800) | (second >> 4 & 0x700) | (second & 255);
    return set(it, reg_at(second, 8) == Sp || reg_at(second, 8) == Pc ? Kind::Other : Kind::Address,
               (first & 0xa0) == 0 ? aligned_pc(it) + distance : aligned_pc(it) - distance,
               reg_at(second, 8));
  }
  if ((first & 0xfe1f) == 0xf81f) {
    const bool is_word = (first & 0x60) == 0x40;
    const Kind into_pc = is_word ? Kind::Other : Kind::Preload;
    const Kind kind = value == Pc ? into_pc : value == Sp ? Kind::Other : Kind::Load;
    return set(it, kind, literal(second & 0xfff), value);
  }
  if ((first & 0xfff0) == 0xe8d0 && (second & 0xffe0) == 0xf000) return set(it, Kind::Table);
  if ((first & 0xff70) == 0xe850) return set(it, Kind::LoadExclusive);
  if ((first & 0xff7f) == 0xe95f)
    return set(it, Kind::LoadPair, literal((second & 255) * 4), value);
  if ((first & 0xff3f) == 0xed1f) return set(it, Kind::LoadFloat, literal((second & 255) * 4));
  // The other loads and stores of several words, or for a coprocessor, from the pc.
  if ((first & 0xfe0f) == 0xe80f || (first & 0xee0f) == 0xec0f) return set(it, Kind::Other);
  const bool pops_pc = (first & 0xfe50) == 0xe810 && (second & 0x8000) != 0;
  if (pops_pc || ((first & 0xff70) == 0xf850 && value == Pc)) set(it, Kind::Leave);
}

// The fields in which an ARM instruction names a register that it reads as an operand or a base.
uint32_t operand_fields(uint32_t bits) {
  constexpr uint32_t kFirst = 15U << 16;
  constexpr uint32_t kSecond = 15;
  const uint32_t group = bits >> 25 & 7;
  if (group == 0 && (bits & 0x90) == 0x90) return (bits & 0x60) != 0 ? kFirst : 0;
  if (group <= 1) {
    if ((bits & 0x01900000) == 0x01000000) return 0;  // movw, movt, msr, clz and their like.
    const bool is_move = (bits & 0x01a00000) == 0x01a00000;
    return (is_move ? 0 : kFirst) | (group == 0 ? kSecond : 0);
  }
  if (group == 2) return kFirst;
  if (group == 3) return (bits & 0x10) == 0 ? kFirst | kSecond : 0;
  return group == 4 || (group == 6 && (bits & 0x01a00000) != 0) ? kFirst : 0;
}

bool names_register(uint32_t bits, Reg reg) {
  // ldrd and strd name the second of their pair by the first.
  return reg_at(bits, 0) == reg || reg_at(bits, 8) == reg || reg_at(bits, 16) == reg ||
         (reg_at(bits, 12) | 1) == (reg | 1);
}

void decode_arm_operands(Instruction& it) {
  const uint32_t bits = it.bits;
  const uint32_t group = bits >> 25 & 7;
  const uint32_t fields = operand_fields(bits);
  bool uses_stack = false;
  for (const uint32_t lowest : {0, 16}) {
    if ((fields >> lowest & 1) == 0) continue;
    if (reg_at(bits, lowest) == Pc) it.pc_fields |= 15U << lowest;
    uses_stack |= reg_at(bits, lowest) == Sp;
  }
  const bool has_result = group <= 3 && (fields != 0 || (bits & 0x03e00000) == 0x03a00000);
  const bool has_pc = group == 4 ? (bits & 0x8000) != 0 : has_result && reg_at(bits, 12) == Pc;
  const bool stores = group >= 2 && (bits & 0x00100000) == 0;
  if (has_pc) return set(it, stores || it.pc_fields != 0 ? Kind::Other : Kind::Leave);
  if (it.pc_fields == 0) return;
  uses_stack |= has_result && reg_at(bits, 12) == Sp;
  set(it, uses_stack || group == 4 ? Kind::Other : Kind::ReadsPc, it.address + 8);
}

// For what it does with a register of its own, which it saves on the stack.
template <class Use>
void with_thumb_address(Assembler& code, Reg spare, uint32_t address, const Use& use) {
  code.half(0xb400 | 1U << spare);
  code.thumb_address(spare, address);
  use();
  code.half(0xbc00 | 1U << spare);
}

void copy_thumb(const Instruction& it, Assembler& code) {
  it.size == 2 ? code.half(it.bits) : code.wide(it.bits >> 16, it.bits & 0xffff);
}

// None of this changes the flags.
void rewrite_thumb(const Instruction& it, Assembler& code) {
  const uint32_t first = it.bits >> 16;
  const uint32_t second = it.bits & 0xffff;
  switch (it.kind) {
    case Kind::BranchIfZero:
      code.half(((it.bits ^ 0x0800) & 0xfd07) | 1U << 3);  // The opposite, over the jump.
      return code.thumb_address(Pc, it.target);
    case Kind::Call:
      code.thumb_address(Lr, it.end() | 1);
      [[fallthrough]];
    case Kind::Branch:
      return code.thumb_address(Pc, it.target);
    case Kind::CallRegister:
      code.thumb_address(Lr, it.end() | 1);
      return code.half(0x4700 | it.reg << 3);
    case Kind::Address:
      return code.thumb_address(it.reg, it.target);
    case Kind::AddAddress: {
      const Reg spare = it.reg == R0 ? R1 : R0;
      return with_thumb_address(code, spare, it.target,
                                [&] { code.half((it.bits & 0xff87) | spare << 3); });
    }
    case Kind::Load:
      code.thumb_address(it.reg, it.target);
      return code.wide((it.size == 2 ? 0xf8d0 : (first & 0xfff0) | 0x80) | it.reg, it.reg << 12);
    case Kind::LoadPair:
      code.thumb_address(it.reg, it.target);
      return code.wide(0xe9d0 | it.reg, second & 0xff00);
    case Kind::LoadFloat:
      return with_thumb_address(code, R0, it.target,
                                [&] { code.wide((first & 0xfff0) | 0x80, second & 0xff00); });
    default:
      return code.half(0xbf00);  // A preload changes nothing that the program can see.
  }
}

}  // namespace

Instruction decode_thumb(uint32_t address, uint32_t word) {
  Instruction it{.address = address};
  if ((word & 0xffff) < 0xe800) {
    it.size = 2;
    it.bits = word & 0xffff;
    decode_narrow(it);
  } else {
    it.bits = std::rotl(word, 16);
    decode_wide(it);
  }
  return it;
}

Instruction decode_arm(uint32_t address, uint32_t word) {
  Instruction it{.address = address, .bits = word, .when = word >> 28};
  const uint32_t target = address + 8 + extended((word & 0xffffff) * 4, 26);
  const bool is_branch = (word & 0x0e000000) == 0x0a000000;
  if (it.when == kNever) {
    it.when = Always;
    if (is_branch) set(it, Kind::Call, target + (word >> 23 & 2) + 1);
  } else if (is_branch) {
    set(it, (word & 0x01000000) != 0 ? Kind::Call : Kind::Branch, target);
  } else if ((word & 0x0fffffd0) == 0x012fff10) {
    const bool links = (word & 0x20) != 0;
    const Reg by = reg_at(word, 0);
    const bool is_odd = by == Pc || (links && by == Lr);
    set(it, is_odd ? Kind::Other : links ? Kind::CallRegister : Kind::Leave, 0, by);
  } else if ((word & 0x0f000000) == 0x0f000000) {
    set(it, Kind::SystemCall);
  } else if ((word & 0x0f9000f0) == 0x01900090) {
    set(it, Kind::LoadExclusive);
  } else if ((word & 0x0ff000f0) == 0x07f000f0 || (word & 0x0ff000f0) == 0x01200070) {
    set(it, Kind::Other);  // udf and bkpt
  } else {
    decode_arm_operands(it);
  }
  return it;
}

void move_thumb(const Instruction& instruction, const uint32_t* when, Assembler& code) {
  if (instruction.kind == Kind::Plain || instruction.kind == Kind::Leave) {
    // Many narrow instructions set the flags only outside an IT block.
    if (when != nullptr) code.half(0xbf08 | *when << 4);
    return copy_thumb(instruction, code);
  }
  const uint32_t condition = when != nullptr ? *when : instruction.when;
  if (condition == Always) return rewrite_thumb(instruction, code);
  const uint32_t skip = code.here();
  code.half(0xd000 | (condition ^ 1) << 8);
  rewrite_thumb(instruction, code);
  code.add_at(skip, static_cast<uint16_t>((code.here() - skip - 4) / 2));
}

void move_arm(const Instruction& instruction, Assembler& code) {
  if (instruction.is_call()) code.arm_address(Lr, instruction.end(), instruction.when);
  if (instruction.kind == Kind::CallRegister)
    return code.exchange(instruction.reg, instruction.when);
  if (instruction.jumps()) return code.arm_address(Pc, instruction.target, instruction.when);
  if (instruction.kind != Kind::ReadsPc) return code.word(instruction.bits);
  Reg spare = R0;
  while (names_register(instruction.bits, spare)) spare = static_cast<Reg>(spare + 1);
  code.push(set_of({spare}));
  code.arm_address(spare, instruction.target);
  code.word((instruction.bits & ~instruction.pc_fields) |
            (instruction.pc_fields & spare * 0x00010001));
  code.pop(set_of({spare}));
}

}  // namespace boardtap::arch::stub
