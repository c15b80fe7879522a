// A quick compression, for recordings and for frames on a slow link.
#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>

namespace boardtap::wire {

// Gives `bytes` back if they would not shrink.
std::string compress(std::string bytes);
// What compress() was given, which had `size` bytes. None if `packed` is malformed.
std::optional<std::string> uncompress(std::string_view packed, size_t size);

}  // namespace boardtap::wire
