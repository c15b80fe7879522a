// The decoder of AArch64 instructions.
#pragma once

#include <cstdint>

#include "arch/instruction.h"

namespace boardtap::arch::arm64 {

inline constexpr uint8_t kLr = 30;
inline constexpr uint8_t kSp = 31;
inline constexpr uint8_t kPc = 32;

// The numbers of hints.
inline constexpr int32_t kSignWithA = 25;  // paciasp
inline constexpr int32_t kSignWithB = 27;
inline constexpr int32_t kCallPad = 34;  // bti c

Instruction decode(uint32_t word);
extern const InstructionSet kCode;

inline bool is_hint(const Instruction& it, int32_t number) {
  return it.op == Op::Hint && it.immediate == number;
}

}  // namespace boardtap::arch::arm64
