// What a kernel backtrace is made from: a copy taken at the probe, and the host's word on each
// frame.
#pragma once

#include <cstdint>
#include <optional>
#include <tuple>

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

// For the code at one address. An odd address asks about the call that returns to the next one.
struct FrameRule {
  enum class Role : uint8_t {
    Unknown,  // Not the kernel's code, or the trampoline that hides a return address.
    Ordinary,
    Tracing,    // It leads from a tracepoint to the handler.
    Outermost,  // Where a thread starts, or enters the kernel.
    Interrupt,  // Where arm64 takes an exception from the kernel's own code.
  };
  // What the frame's end is counted from. None if the frame cannot be unwound.
  enum class Base : uint8_t { None, Sp, Fp, ThumbFp };

  Role role = Role::Unknown;
  uint32_t offset = 0;  // Into the function.
  // The rest is only for 32-bit ARM.
  Base base = Base::None;
  int32_t end = 0;
  // Where registers are saved, from the frame's end. None for one that still has its value.
  std::optional<int32_t> lr;
  std::optional<int32_t> fp;
  std::optional<int32_t> thumb_fp;
  std::optional<int32_t> fp_above_sp;  // For a backtrace that starts with no registers.
  static auto fields(auto& s) {
    return std::tie(s.role, s.offset, s.base, s.end, s.lr, s.fp, s.thumb_fp, s.fp_above_sp);
  }
};

}  // namespace boardtap::wire
