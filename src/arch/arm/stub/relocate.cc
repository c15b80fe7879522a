#include "arch/arm/stub/relocate.h"

namespace boardtap::arch::arm {
namespace {

using Kind = Placed::Kind;

Kind thumb_kind(const Instruction& it) {
  if (it.is_pc_relative) {
    if (it.op == Op::Preload) return Kind::Preload;
    if (it.op == Op::Store) return Kind::Other;
    if (it.is_float) return Kind::LoadFloat;
    if (it.is_pair) return Kind::LoadPair;
    if (it.rd == Sp || it.rd == Pc) return Kind::Other;
    return it.op == Op::Load ? Kind::Load : Kind::Address;
  }
  if (it.rn == Pc || it.rd2 == Pc) return Kind::Other;
  if (it.size == 2 && it.rm == Pc) {
    if (it.op == Op::Compare || it.rd == Sp || it.rd == Pc) return Kind::Other;
    return it.op == Op::Add ? Kind::AddAddress : Kind::Address;
  }
  return it.flow == Flow::Next ? Kind::Plain : Kind::Leave;
}

// One that reads the pc is given a register in its place, which is saved on the stack meanwhile.
Kind arm_kind(const Instruction& it) {
  const bool reads_pc = it.rn == Pc || it.rm == Pc;
  if (it.is_store() && (it.rd == Pc || it.has_in_list(Pc))) return Kind::Other;
  if (it.flow != Flow::Next) return reads_pc ? Kind::Other : Kind::Leave;
  if (!reads_pc) return Kind::Plain;
  const bool is_multiple = it.op == Op::LoadMultiple || it.op == Op::StoreMultiple;
  return is_multiple || it.rd == Sp || it.rn == Sp || it.rm == Sp ? Kind::Other : Kind::ReadsPc;
}

Kind kind_of(const Instruction& it, bool is_thumb) {
  switch (it.op) {
    case Op::Branch:
      if (it.rm == Pc || (it.is_call() && it.rm == Lr)) return Kind::Other;
      if (it.is_pc_relative) return it.is_call() ? Kind::Call : Kind::Branch;
      return it.is_call() ? Kind::CallRegister : Kind::Leave;
    case Op::BranchIfZero:
      return Kind::BranchIfZero;
    case Op::IfThen:
      return Kind::IfThen;
    case Op::BranchTable:
    case Op::LoadExclusive:
    case Op::SystemCall:
    case Op::Exception:
      return Kind::Other;
    default:
      return is_thumb ? thumb_kind(it) : arm_kind(it);
  }
}

bool names_register(uint32_t bits, Reg reg) {
  // ldrd and strd name the second of their pair by the first.
  return field(bits, 0, 4) == reg || field(bits, 8, 4) == reg || field(bits, 16, 4) == reg ||
         (field(bits, 12, 4) | 1) == (reg | 1U);
}

// For what it does with a register of its own, which it saves on the stack.
template <class Use>
void with_thumb_address(Assembler& code, Reg spare, uint32_t address, const Use& use) {
  code.half(0xb400 | 1U << spare);
  code.thumb_address(spare, address);
  use();
  code.half(0xbc00 | 1U << spare);
}

void copy_thumb(const Placed& it, Assembler& code) {
  it.size == 2 ? code.half(it.bits) : code.wide(it.bits >> 16, it.bits & 0xffff);
}

// None of this changes the flags.
void rewrite_thumb(const Placed& it, Assembler& code) {
  const uint32_t first = it.bits >> 16;
  const uint32_t second = it.bits & 0xffff;
  const auto rd = static_cast<Reg>(it.rd);
  switch (it.kind) {
    case Kind::BranchIfZero:
      code.half(((it.bits ^ 0x0800) & 0xfd07) | 1U << 3);  // The opposite, over the jump.
      return code.thumb_address(Pc, it.destination);
    case Kind::Call:
      code.thumb_address(Lr, it.end() | 1);
      [[fallthrough]];
    case Kind::Branch:
      return code.thumb_address(Pc, it.destination);
    case Kind::CallRegister:
      code.thumb_address(Lr, it.end() | 1);
      return code.half(0x4700 | it.rm << 3);
    case Kind::Address:
      return code.thumb_address(rd, it.destination);
    case Kind::AddAddress: {
      const Reg spare = rd == R0 ? R1 : R0;
      return with_thumb_address(code, spare, it.destination,
                                [&] { code.half((it.bits & 0xff87) | spare << 3); });
    }
    case Kind::Load:
      code.thumb_address(rd, it.destination);
      return code.wide((it.size == 2 ? 0xf8d0 : (first & 0xfff0) | 0x80) | rd, rd << 12);
    case Kind::LoadPair:
      code.thumb_address(rd, it.destination);
      return code.wide(0xe9d0 | rd, second & 0xff00);
    case Kind::LoadFloat:
      return with_thumb_address(code, R0, it.destination,
                                [&] { code.wide((first & 0xfff0) | 0x80, second & 0xff00); });
    default:
      return code.half(0xbf00);  // A preload changes nothing that the program can see.
  }
}

}  // namespace

Placed place(uint32_t address, uint32_t word) {
  const bool is_thumb = address % 2 == 1;
  Placed it{is_thumb ? decode_thumb(word) : decode_arm(word)};
  it.kind = kind_of(it, is_thumb);
  it.address = code_address(address);
  if (it.is_pc_relative && it.kind != Kind::ReadsPc) {
    it.destination = it.target(it.address) + (it.jumps() && is_thumb != it.switches_set ? 1 : 0);
  } else {
    it.destination = it.address + (is_thumb ? 4 : 8);  // As the pc reads.
  }
  return it;
}

void move_thumb(const Placed& instruction, const uint32_t* when, Assembler& code) {
  if (instruction.kind == Kind::Plain || instruction.kind == Kind::Leave) {
    // Many narrow instructions set the flags only outside an IT block.
    if (when != nullptr) code.half(0xbf08 | *when << 4);
    return copy_thumb(instruction, code);
  }
  const uint32_t condition = when != nullptr ? *when : instruction.condition;
  if (condition == Always) return rewrite_thumb(instruction, code);
  const uint32_t skip = code.here();
  code.half(0xd000 | (condition ^ 1) << 8);
  rewrite_thumb(instruction, code);
  code.add_at(skip, static_cast<uint16_t>((code.here() - skip - 4) / 2));
}

void move_arm(const Placed& instruction, Assembler& code) {
  if (instruction.is_call()) code.arm_address(Lr, instruction.end(), instruction.condition);
  if (instruction.kind == Kind::CallRegister)
    return code.exchange(static_cast<Reg>(instruction.rm), instruction.condition);
  if (instruction.jumps())
    return code.arm_address(Pc, instruction.destination, instruction.condition);
  if (instruction.kind != Kind::ReadsPc) return code.word(instruction.bits);
  Reg spare = R0;
  while (names_register(instruction.bits, spare)) spare = static_cast<Reg>(spare + 1);
  const uint32_t pc_fields =
      (instruction.rn == Pc ? 15U << 16 : 0) | (instruction.rm == Pc ? 15U : 0);
  code.push(set_of({spare}));
  code.arm_address(spare, instruction.destination);
  code.word((instruction.bits & ~pc_fields) | (pc_fields & spare * 0x00010001));
  code.pop(set_of({spare}));
}

}  // namespace boardtap::arch::arm
