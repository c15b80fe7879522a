// Shorter forms of a function's name, which in C++ can run to thousands of characters.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>

namespace boardtap::report {

// "ns::f" for "ns::f<int>(char) const", and "f" for "f.part.0".
std::string_view stem_of(std::string_view name);

// If it is longer than `room`, without its template arguments, and if still so, its parameters and
// its result: "ns::f<...>(...)".
std::string brief(std::string_view name, size_t room = 60);

// The higher, the surer that a user who types `wanted` means `name`. 0 if not at all.
int likeness(const std::string& name, const std::string& wanted);

}  // namespace boardtap::report
