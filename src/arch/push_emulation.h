// Two ways in which a kprobe on a 16-bit push or pop panics a Thumb-2 kernel.
//
// The functions that emulate those instructions load r0 to r7 with the probed code's values, and
// then call a routine whose address GCC 12 may have kept in r7.
//
// That routine is a 32-bit stm or ldm of the same registers. For a lone register, as in the
// `push {lr}` that starts a leaf function under ftrace, the architecture lets a CPU refuse it.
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
bool starts_with_lone_push(std::string_view code);  // Or pop.

// A Thumb-2 function that stores its second argument below its first by such an stm, and returns
// what such an ldm finds there.
inline constexpr uint16_t kLonePushProbe[] = {0xe920, 0x0002, 0xe8b0, 0x0004, 0x4610, 0x4770};

}  // namespace boardtap::arch
