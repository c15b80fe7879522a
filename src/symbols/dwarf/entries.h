// What a unit of DWARF declares, wherever C++ has nested it or dwz has moved it, and C++'s names.
#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "symbols/dwarf/die.h"

namespace boardtap::symbols {

bool is_c_unit(Dwarf_Die unit);

// `scope` is empty or ends with "::".
void for_each_entry(Dwarf_Die unit,
                    const std::function<void(Dwarf_Die entry, const std::string& scope)>& visit);
std::vector<Dwarf_Die> entries_of(Dwarf_Die unit);

// "ns::f<int>" for "void ns::f<int>(int) const". A name of C is left as it is.
std::string without_signature(std::string_view demangled);
// The ways to write a qualified name: "a::b<int>::c", "b<int>::c", "c", "a::b::c" and "b::c".
std::vector<std::string> spellings_of(std::string_view qualified);

}  // namespace boardtap::symbols
