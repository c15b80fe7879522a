// Names for the files of a board that have no fixed path.
#pragma once

#include <string_view>

namespace boardtap::wire {

// Starts a path of AskFile that is in the tracing file system, which need not be mounted.
inline constexpr std::string_view kInTracefs = "tracefs:";
// Starts one that stands for some of the kernel's code. "OFFSET SIZE" follows, from _stext.
inline constexpr std::string_view kRunningCode = "code:";

}  // namespace boardtap::wire
