// From the name that a script gives to @cast, to a type.
#pragma once

#include <optional>
#include <string_view>

#include "symbols/dwarf/debug_info.h"
#include "symbols/values/type.h"

namespace boardtap::symbols {

// As Kernel::type(). A definition in `unit` comes before any other. Throws Unreadable.
Type look_up_type(const DebugInfo& info, std::string_view spelling, std::string_view module,
                  std::optional<Dwarf_Die> unit);

}  // namespace boardtap::symbols
