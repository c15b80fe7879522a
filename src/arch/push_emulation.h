// A fault of Thumb-2 kernels built by GCC 12: a kprobe on a 16-bit push or pop panics them.
//
// The functions that emulate those instructions load r0 to r7 with the probed code's values, and
// then call a routine whose address the compiler may have kept in r7.
#pragma once

#include <cstddef>
#include <string_view>

#include "arch/instruction.h"

namespace boardtap::arch {

// Enough of one of those functions to judge it by.
inline constexpr size_t kEmulationSize = 64;

// Whether `ldmia rN, {r0-r7}` is followed by a `blx` to a register that it has not loaded.
bool is_sound_emulation(std::string_view code);
// `op` is StoreMultiple for a push, and LoadMultiple for a pop.
bool starts_with_short(Op op, std::string_view code);

}  // namespace boardtap::arch
