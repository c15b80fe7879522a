// The names of Linux's error numbers, as both ARM architectures number them.
#pragma once

#include <cstdint>
#include <string_view>

namespace boardtap::wire {

// Empty for a number that has no name.
std::string_view errno_name(uint64_t number);

}  // namespace boardtap::wire
