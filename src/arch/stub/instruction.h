// One ARM or Thumb-2 instruction, told apart by what it takes to run it at another address.
#pragma once

#include <cstdint>

#include "arch/stub/assembler.h"

namespace boardtap::arch::stub {

struct Instruction {
  enum class Kind : uint8_t {
    Plain,         // It runs anywhere.
    Leave,         // So does this, and it jumps by a register or by memory.
    Branch,        // To `target`.
    BranchIfZero,  // cbz and cbnz
    Call,
    CallRegister,  // By `reg`.
    IfThen,
    // These are Thumb instructions that find `target` by the pc.
    Address,
    AddAddress,
    Load,
    LoadPair,
    LoadFloat,
    Preload,
    ReadsPc,  // Any such ARM instruction.
    // None of the rest can be moved.
    Table,  // tbb and tbh
    LoadExclusive,
    SystemCall,
    Other,
  };

  Kind kind = Kind::Plain;
  uint32_t address = 0;  // Without the Thumb bit.
  uint32_t size = 4;
  uint32_t bits = 0;    // Of a wide Thumb instruction, the first half is the upper.
  uint32_t target = 0;  // With the Thumb bit, if it is Thumb code.
  Reg reg = R0;
  uint32_t when = Always;
  uint32_t pc_fields = 0;  // ReadsPc: the bits that name the pc.

  uint32_t end() const { return address + size; }
  bool is_movable() const { return kind < Kind::Table; }
  bool is_call() const { return kind == Kind::Call || kind == Kind::CallRegister; }
  bool jumps() const { return kind >= Kind::Branch && kind <= Kind::Call; }
  bool falls_through() const {
    return when != Always || (kind != Kind::Leave && kind != Kind::Branch && kind != Kind::Table);
  }
  // IfThen: how many instructions it governs, and the condition of each.
  uint32_t governed() const { return 4 - static_cast<uint32_t>(std::countr_zero(bits & 15)); }
  uint32_t condition(uint32_t which) const { return (bits >> 4 & 14) | (bits >> (4 - which) & 1); }
};

// `word` is the four bytes at `address`, read as a little-endian number.
Instruction decode_thumb(uint32_t address, uint32_t word);
Instruction decode_arm(uint32_t address, uint32_t word);

// Each writes code with the same effect. A call returns to where the original would have.
// `when` is the condition that an IT instruction gave it, if any.
void move_thumb(const Instruction& instruction, const uint32_t* when, Assembler& code);
void move_arm(const Instruction& instruction, Assembler& code);

}  // namespace boardtap::arch::stub
