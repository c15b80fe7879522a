// Names for the files of a board that have no fixed path.
#pragma once

#include <string_view>

namespace boardtap::wire {

// Starts a path of AskFile that is in the tracing file system, which need not be mounted.
inline constexpr std::string_view kInTracefs = "tracefs:";

}  // namespace boardtap::wire
