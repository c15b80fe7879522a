// A point within a compiled function: the start of a statement, or of a call that was inlined.
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "symbols/dwarf/line_table.h"
#include "symbols/elf/address.h"

namespace boardtap::symbols {

// Good for as long as the Kernel that it came from.
struct CodeLocation {
  std::string_view name;  // Of the function in whose text it is.
  Definition definition;
  uint32_t line = 0;
  Moment moment;

  const void* compiled = nullptr;  // The DWARF entry of the function whose code holds it.
  const void* copy = nullptr;      // The same, or that of an inlined copy within it.
  bool is_copy_known = true;       // False if `copy` is only one of those that it may belong to.

  std::vector<TextOffset> probes;  // One of them is hit each time.
  bool is_conditional = false;     // Instead, only when its instruction's condition holds.
  bool may_repeat = false;         // It may also be hit when its line has just been counted.
};

}  // namespace boardtap::symbols
