// What a kernel backtrace is made from: a copy of the stack, taken at the probe.
#pragma once

#include <cstdint>

namespace boardtap::wire {

// The stack's bytes follow, from `sp` up. With `is_walked`, the addresses that the kernel's own
// unwinder found follow instead.
struct StackCopy {
  uint64_t pc;
  uint64_t sp;
  uint64_t lr;
  uint64_t fp;        // x29 or r11
  uint64_t thumb_fp;  // r7
  uint32_t word_size;
  uint32_t is_walked;
};

// The least that a kernel stack is aligned to, in words. A copy is good up to the next boundary.
inline constexpr uint32_t kStackWords = 2048;

}  // namespace boardtap::wire
