// Finds a cheaper place than its first instruction to probe an arm64 function's entry.
//
// A kprobe there takes two traps, one before the instruction and one after a copy of it. On a
// branch or an adrp, which the kernel simulates, it takes one.
#pragma once

#include "arch/host/code.h"

namespace boardtap::arch::arm64 {

// `code` is all of the function, as it is in the running kernel.
std::optional<LateEntry> find_late_entry(std::string_view code);

}  // namespace boardtap::arch::arm64
