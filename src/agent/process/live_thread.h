// Reaches a process whose first thread has ended. /proc/PID then has no maps, exe, root, mem or fd,
// but the unlisted folder /proc/TID of any other thread has them all.
#pragma once

#include <cstdint>
#include <string>

namespace boardtap::agent::process {

// A thread that still has the process's memory. `pid` itself if it has, or if none has.
uint32_t live_thread(uint32_t pid);

// "/proc/TID/NAME", for that thread.
std::string live_path(uint32_t pid, const std::string& name);

// The same for a path that starts with "/proc/PID/". Any other is left as it is.
std::string live_path(const std::string& path);

}  // namespace boardtap::agent::process
