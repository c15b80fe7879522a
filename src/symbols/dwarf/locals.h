// Which parameters and local variables a point in a function can name, and where they are.
#pragma once

#include <string_view>
#include <vector>

#include "symbols/dwarf/code_location.h"
#include "symbols/dwarf/debug_info.h"
#include "symbols/values/type.h"
#include "symbols/values/value.h"

namespace boardtap::symbols {

struct PlacedVariable {
  std::string_view name;
  Type type;
  Place place;  // Empty if it has no value here.
  bool is_parameter = false;
};

// The parameters, then the locals from the innermost block outwards, less any that are hidden.
std::vector<PlacedVariable> variables_at(const DebugInfo& info, const CodeLocation& location);

// The locals of the function's outermost block. Only the static ones have a place.
std::vector<PlacedVariable> locals_at_entry(const DebugInfo& info, Dwarf_Die function);

}  // namespace boardtap::symbols
