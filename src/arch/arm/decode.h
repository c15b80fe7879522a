// The decoder of 32-bit ARM's two instruction sets, up to ARMv7.
#pragma once

#include <cstdint>

#include "arch/instruction.h"

namespace boardtap::arch::arm {

enum Reg : uint8_t { R0, R1, R2, R3, R4, R5, R6, R7, Fp = 11, Ip, Sp, Lr, Pc };
enum Condition : uint8_t { Equal, NotEqual, Lower = 3, Higher = 8, Less = 11, Always = 14 };

Instruction decode_arm(uint32_t word);
Instruction decode_thumb(uint32_t word);
extern const InstructionSet kArmCode;
extern const InstructionSet kThumbCode;

// Whether a halfword is the first of a 32-bit Thumb instruction, if it starts one at all.
constexpr bool starts_long_thumb(uint32_t half) { return half >= 0xe800; }

// From an IT to the last of its four instructions.
inline constexpr uint32_t kMaxItReach = 14;
// The condition that an IT gives to one of its instructions, of which the first is number 0.
constexpr uint32_t condition_in_block(const Instruction& it, uint32_t which) {
  return (it.bits >> 4 & 14) | (it.bits >> (4 - which) & 1);
}

}  // namespace boardtap::arch::arm
