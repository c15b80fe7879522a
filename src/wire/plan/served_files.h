// The procfs files that stand for the user's standard input.
#pragma once

#include <string_view>

namespace boardtap::wire {

inline constexpr std::string_view kInputBytes = "__stdin";
inline constexpr std::string_view kInputLines = "__stdin_lines";

inline bool is_input(std::string_view file) { return file == kInputBytes || file == kInputLines; }

}  // namespace boardtap::wire
