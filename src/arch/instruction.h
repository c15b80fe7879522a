// One machine instruction of any CPU: where control goes next, and what it does to the general
// registers. Each CPU's decode.cc is the only code that knows the encodings.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>

#include "arch/cpu.h"

namespace boardtap::arch {

inline constexpr uint8_t kComplexShift = 0xff;

enum class Flow : uint8_t {
  Next,
  Jump,  // To target().
  Call,
  IndirectJump,
  IndirectCall,
  Return,  // By the link register, by a word of the stack, or by loading several registers.
  Trap,    // It is undefined on purpose, and never completes.
};

enum class Op : uint8_t {
  Other,  // It writes no general register, as barriers and most floating point do not.
  Hint,   // Number `immediate`. A NOP is 0.

  Compare,       // It changes the flags and nothing else.
  Compute,       // rd, and maybe rd2, get a value that is not described.
  Constant,      // rd = immediate
  MoveLow,       // The same, by movw: it may be half of an address.
  MoveTop,       // movt: the upper half of rd = immediate
  Move,          // rd = rm
  Add,           // rd = rn + (rm << shift)
  AddImmediate,  // rd = rn + immediate. In 32-bit code, adr is this with the pc as rn.
  OrImmediate,   // rd = rn | immediate
  Address,       // rd = target(), by AArch64's adr
  Page,          // rd = target(), by adrp

  // These use the memory at rn + immediate, at rn + (rm << shift), or at target().
  Load,   // Into rd, and then rd2.
  Store,  // From those two.
  LoadMultiple,
  StoreMultiple,
  LoadExclusive,
  StoreExclusive,  // rd gets its status.
  Ordered,         // AArch64's ldar, stlr and cas.
  Preload,
  Access,  // Any other use of memory. It may write rd and rd2.

  Branch,        // To target(), or else to rm.
  SignedBranch,  // To rm, with pointer authentication.
  BranchIfZero,  // cbz and cbnz
  BranchIfBit,   // tbz and tbnz
  BranchTable,   // tbb and tbh, whose entries have `width` bytes.
  IfThen,        // It gives conditions to the next `immediate` instructions.

  SystemCall,   // With the number `immediate` in the instruction.
  Exception,    // It raises any other exception, or returns from one.
  SetEndian,    // To big-endian, if `immediate` is 1.
  ReadSystem,   // rd = the system register `immediate`
  WriteSystem,  // To a system register, or to the processor's state.
};

// Registers have the numbers of RegisterNumbers. AArch64's zero register is kNoRegister.
struct Instruction {
  uint32_t bits = 0;  // Of a 32-bit Thumb instruction, the first halfword is the upper.
  int32_t immediate = 0;
  int32_t step = 0;        // With `writes_back` and no rm: what is added to rn.
  uint16_t registers = 0;  // Of LoadMultiple and StoreMultiple. The lowest has the lowest address.
  uint8_t size = 4;
  Flow flow = Flow::Next;
  Op op = Op::Other;
  uint8_t rd = kNoRegister;
  uint8_t rd2 = kNoRegister;
  uint8_t rn = kNoRegister;
  uint8_t rm = kNoRegister;
  uint8_t shift = 0;            // Or kComplexShift, if rm is used in any other way.
  uint8_t width = 0;            // The bytes of memory for each general register.
  uint8_t condition = 14;       // Its own condition code, of which 14 is "always".
  bool is_conditional = false;  // By that or by a register. An IT before it does not show here.
  bool sets_flags = false;
  bool writes_back = false;
  bool is_pair = false;         // A Load or Store of two registers, either of which may be zero.
  bool is_float = false;        // It uses a floating-point register, or a coprocessor's.
  bool is_pc_relative = false;  // It has a target().
  bool is_malformed = false;    // A jump of a form that no compiler writes. It is probably data.
  bool aligns_pc = false;
  bool switches_set = false;  // A Jump or Call between ARM and Thumb code.
  bool is_plt_jump = false;   // An IndirectJump of the form that only linkers write.

  // What it jumps to, loads from or points at, if it is at `address`. Neither has a Thumb bit.
  template <class Address>
  Address target(Address address) const {
    const auto distance = static_cast<Address>(immediate);
    if (op == Op::Page) return ((address >> 12) + distance) << 12;
    return (aligns_pc ? address & ~Address{3} : address) + distance;
  }
  bool is_call() const { return flow == Flow::Call || flow == Flow::IndirectCall; }
  bool is_nop() const { return op == Op::Hint && immediate == 0; }
  bool is_store() const { return op == Op::Store || op == Op::StoreMultiple; }
  bool uses_memory() const { return op >= Op::Load && op <= Op::Access; }
  bool falls_through() const { return flow == Flow::Next || is_call() || is_conditional; }
  bool has_in_list(uint32_t reg) const { return reg < 16 && (registers >> reg & 1) != 0; }
};

// The four bytes at an offset, as a little-endian number. Those past the end are 0.
inline uint32_t word_at(std::string_view code, size_t at) {
  uint32_t word = 0;
  if (at < code.size()) code.copy(reinterpret_cast<char*>(&word), sizeof word, at);
  return word;
}

struct InstructionSet {
  Instruction (*decode)(uint32_t word);  // Takes word_at() the instruction's address.
  uint32_t alignment;
  const Architecture& cpu;
  const InstructionSet* other = nullptr;  // What `switches_set` leads to.

  // None if `code` ends within the instruction.
  std::optional<Instruction> at(std::string_view code, size_t offset) const {
    const Instruction it = decode(word_at(code, offset));
    return offset + it.size <= code.size() ? std::optional(it) : std::nullopt;
  }
};

// For the decoders.
constexpr bool bit(uint32_t word, int number) { return (word >> number & 1) != 0; }
constexpr uint32_t field(uint32_t word, int low, int width) {
  return word >> low & ((1U << width) - 1);
}
constexpr int32_t signed_field(uint32_t word, int low, int width) {
  return static_cast<int32_t>(word << (32 - low - width)) >> (32 - width);
}

}  // namespace boardtap::arch
