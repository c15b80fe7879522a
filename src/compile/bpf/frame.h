// The memory of one BPF program: its 512 bytes of stack, and its CPU's scratch value.
#pragma once

#include <cstdint>

#include "base/scoped_value.h"
#include "compile/bpf/assembler.h"

namespace boardtap::compile::bpf {

// These registers survive calls.
inline constexpr Reg kScratch = R6;
inline constexpr Reg kContext = R7;
inline constexpr Reg kCell = R8;
inline constexpr Reg kGate = R9;

// A string of at most this many bytes is always padded with zeros, and is copied without a helper.
inline constexpr uint32_t kShortString = 64;

struct Buffer {
  Address at;
  uint32_t capacity = 1;  // With the closing NUL. The space is this, rounded up to 8.
};

class Frame {
 public:
  // With `keeps_stack`, values that would be on the stack go to the scratch value where they can.
  Frame(uint32_t reserved_scratch, bool keeps_stack)
      : used_{32, reserved_scratch}, peak_(reserved_scratch), keeps_stack_(keeps_stack) {}

  static constexpr Address kArrayKey{R10, -8};
  // Only where there are several nesting levels.
  static constexpr Address kLevel{R10, -16};
  static constexpr Address kFirstScratch{R10, -24};
  static constexpr Address kDeltas{R10, -32};  // The address of the delta map's value.

  // Before Linux 4.18, what a helper reads or writes passes through here.
  static constexpr Address kBounce{R10, -512};
  static constexpr uint32_t kBounceSize = 384;

  bool keeps_stack() const { return keeps_stack_; }

  Address word() {
    if (used_.stack == kStackSize - (keeps_stack_ ? kBounceSize : 0)) return bytes(8);
    used_.stack += 8;
    return {R10, -static_cast<int32_t>(used_.stack)};
  }

  // For a number that the verifier need not follow. The 32-bit JIT must first load the stack's
  // address, and has that of the scratch value at hand, for offsets of up to 12 bits.
  Address number() { return keeps_stack_ || used_.scratch + 8 < 4096 ? bytes(8) : word(); }

  Address bytes(uint32_t size) {
    const Address at{kScratch, static_cast<int32_t>(used_.scratch)};
    used_.scratch += (size + 7) & ~7U;
    if (used_.scratch > peak_) peak_ = used_.scratch;
    return at;
  }

  Buffer buffer(uint32_t capacity) { return {bytes(capacity), capacity}; }
  // Frees what is taken from the frame during its lifetime.
  auto temporaries() { return ScopedValue(used_, used_); }
  uint32_t scratch_size() const { return peak_; }

 private:
  static constexpr uint32_t kStackSize = 512;
  struct Used {
    uint32_t stack;
    uint32_t scratch;
  };
  Used used_;
  uint32_t peak_;
  bool keeps_stack_;
};

}  // namespace boardtap::compile::bpf
