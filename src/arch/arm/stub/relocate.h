// Runs an ARM or Thumb-2 instruction at another address, if that can be done.
#pragma once

#include <cstdint>

#include "arch/arm/stub/assembler.h"

namespace boardtap::arch::arm {

// An instruction at its address, told apart by what it takes to move it.
struct Placed : Instruction {
  enum class Kind : uint8_t {
    Plain,         // It runs anywhere.
    Leave,         // So does this, and it jumps by a register or by memory.
    Branch,        // To `destination`.
    BranchIfZero,  // cbz and cbnz
    Call,
    CallRegister,
    IfThen,
    // These are Thumb instructions that find `destination` by the pc.
    Address,
    AddAddress,
    Load,
    LoadPair,
    LoadFloat,
    Preload,
    ReadsPc,  // Any such ARM instruction.
    Other,    // It cannot be moved.
  };

  Kind kind = Kind::Plain;
  uint32_t address = 0;      // Without the Thumb bit.
  uint32_t destination = 0;  // With the Thumb bit, if it is Thumb code.

  uint32_t end() const { return address + size; }
  bool is_movable() const { return kind != Kind::Other; }
  bool jumps() const { return kind >= Kind::Branch && kind <= Kind::Call; }
  // Unlike falls_through(), it counts on a handler to go on after a trap.
  bool may_go_on() const {
    return condition != Always ||
           (kind != Kind::Leave && kind != Kind::Branch && op != Op::BranchTable);
  }
};

// `address` has the Thumb bit, if it is Thumb code. `word` is the four bytes there.
Placed place(uint32_t address, uint32_t word);

// Each writes code with the same effect. A call returns to where the original would have.
// `when` is the condition that an IT instruction gave it, if any.
void move_thumb(const Placed& instruction, const uint32_t* when, Assembler& code);
void move_arm(const Placed& instruction, Assembler& code);

}  // namespace boardtap::arch::arm
