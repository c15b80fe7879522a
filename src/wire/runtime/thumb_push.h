// A fault of Thumb-2 kernels built by GCC 12: a kprobe on a 16-bit push or pop panics them.
//
// The functions that emulate those instructions load r0 to r7 with the probed code's values, and
// then call a routine whose address the compiler may have kept in r7.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

namespace boardtap::wire {

// Enough of one of those functions to judge it by.
inline constexpr size_t kEmulationSize = 64;

inline uint16_t halfword_at(std::string_view code, size_t at) {
  if (at + 2 > code.size()) return 0;
  return static_cast<uint8_t>(code[at]) | static_cast<uint8_t>(code[at + 1]) << 8;
}

// Whether `ldmia rN, {r0-r7}` is followed by a `blx` to a register that it has not loaded.
inline bool is_sound_emulation(std::string_view code) {
  for (size_t at = 0; at < code.size() && at < kEmulationSize; at += 2) {
    if ((halfword_at(code, at) & 0xfff0) == 0xe890 && halfword_at(code, at + 2) == 0x00ff) {
      return (halfword_at(code, at + 4) & 0xffc7) == 0x47c0;
    }
  }
  return false;
}

inline bool is_short_push(uint16_t instruction) { return (instruction & 0xfe00) == 0xb400; }
inline bool is_short_pop(uint16_t instruction) { return (instruction & 0xfe00) == 0xbc00; }

}  // namespace boardtap::wire
