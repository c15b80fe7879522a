// Finds a cheaper place than its first instruction to probe an arm64 function's entry.
//
// A kprobe there takes two traps, one before the instruction and one after a copy of it. On a
// branch or an adrp, which the kernel simulates, it takes one.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string_view>

namespace boardtap::arch {

struct LateEntry {
  // What a register held at the entry is now that in register `index`, plus `addend`.
  struct Moved {
    uint32_t index = 0;
    int64_t addend = 0;
    bool operator==(const Moved&) const = default;
  };

  // Of an instruction that runs once for each call, before anything is written but the new frame.
  uint32_t offset = 0;
  std::array<std::optional<Moved>, 33> registers;  // x0 to x30, sp and pc. None if it is lost.
};

// `code` is all of the function, as it is in the running kernel.
std::optional<LateEntry> find_late_entry(std::string_view code);

}  // namespace boardtap::arch
