// A fault of Thumb-2 kernels built by GCC 12: a kprobe on a 16-bit push or pop panics them.
//
// The functions that emulate those instructions load r0 to r7 with the probed code's values, and
// then call a routine whose address the compiler may have kept in r7.
#pragma once

#include <cstddef>
#include <string_view>

#include "arch/arm/decode.h"

namespace boardtap::arch::arm {

// Enough of one of those functions to judge it by.
inline constexpr size_t kEmulationSize = 64;

// Whether `ldmia rN, {r0-r7}` is followed by a `blx` to a register that it has not loaded.
inline bool is_sound_emulation(std::string_view code) {
  for (size_t at = 0; at < code.size() && at < kEmulationSize; at += 2) {
    const Instruction load = decode_thumb(word_at(code, at));
    if (load.op == Op::LoadMultiple && load.size == 4 && load.registers == 0xff &&
        load.immediate == 0 && !load.writes_back) {
      const Instruction call = decode_thumb(word_at(code, at + 4));
      return call.flow == Flow::IndirectCall && call.rm > R7;
    }
  }
  return false;
}

// `op` is StoreMultiple for a push, and LoadMultiple for a pop.
inline bool starts_with_short(Op op, std::string_view code) {
  const Instruction it = decode_thumb(word_at(code, 0));
  return it.size == 2 && it.op == op && it.rn == Sp;
}

}  // namespace boardtap::arch::arm
