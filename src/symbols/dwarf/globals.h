// Finds the kernel's variables of static storage by name.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "symbols/dwarf/debug_info.h"
#include "symbols/values/value.h"

namespace boardtap::symbols {

// One that `unit` defines or declares, or else one of that name with external linkage.
std::optional<Value> global_seen_from(const DebugInfo& info, Dwarf_Die unit, std::string_view name,
                                      const std::string& spelling);

// "name" or "name@file". Throws Unreadable.
Value find_global(const DebugInfo& info, std::string_view wanted);

}  // namespace boardtap::symbols
