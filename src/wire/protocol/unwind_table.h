// How to find the caller of a program's code or the kernel's, as the host reads it from DWARF's
// CFI.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "arch/unwind.h"

namespace boardtap::wire {

// A table covers this much code, so that a slow link carries only what the stacks pass through.
inline constexpr int kUnwindPageBits = 15;

struct UnwindTable {
  // A rule holds from its row up to the next.
  struct Row {
    uint16_t step = 0;  // In bytes, from the row before or the start of the page.
    uint16_t rule = 0;
  };

  std::vector<arch::UnwindRule> rules;  // No two are alike.
  std::vector<Row> rows;
};

// Its answer is a KernelFrameInfo.
struct AskKernelFrame {
  uint64_t address = 0;       // At run time.
  uint64_t text_address = 0;  // Of _stext, or 0 if the agent cannot tell.
  bool is_return = false;     // It then asks about the call before that address.
};

struct KernelFrameInfo {
  enum class Role : uint8_t {
    Unknown,  // Not the kernel's code, or the trampoline that hides a return address.
    Ordinary,
    Tracing,    // It leads from a tracepoint to the handler.
    Outermost,  // Where a thread starts, or enters the kernel.
    Interrupt,  // Where arm64 takes an exception from the kernel's own code.
  };

  Role role = Role::Unknown;
  uint32_t offset = 0;  // Into the function.
  // These two are only for a kernel that keeps no frame records.
  arch::UnwindRule rule;
  std::optional<int32_t> fp_above_sp;  // For a backtrace that starts with no registers.
  std::string error;                   // Why the host cannot answer, or empty.
};

}  // namespace boardtap::wire
