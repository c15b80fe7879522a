// The running kernel's version, for the few things that cannot be found, or safely, by trying.
#pragma once

#include <sys/utsname.h>

#include <cstdint>
#include <string>

#include "base/parse.h"

namespace boardtap::agent {

// These compare as versions do.
constexpr uint32_t linux_version(uint32_t major, uint32_t minor, uint32_t sublevel = 0) {
  return major << 24 | minor << 16 | sublevel;
}
constexpr uint32_t series_of(uint32_t version) { return version >> 16; }

// Some distributions show 0 for the sublevel.
inline uint32_t parse_release(std::string_view rest) {
  uint32_t parts[3] = {};
  for (uint32_t& part : parts) {
    part = static_cast<uint16_t>(take_number(rest));
    if (!rest.starts_with('.')) break;
    rest.remove_prefix(1);
  }
  return linux_version(parts[0], parts[1], parts[2]);
}

inline uint32_t kernel_version() {
  utsname names{};
  ::uname(&names);
  return parse_release(names.release);
}

// From Linux 4.7, a filtered event is built in one page. Until a fix in 5.13, a longer one writes
// over whatever follows that. It cannot be tried, so a kernel that hides its sublevel is suspect.
inline bool overruns_filtered_events(uint32_t version) {
  // Stable releases that are known to have the fix.
  for (const uint32_t fixed :
       {linux_version(4, 19, 222), linux_version(5, 4, 286), linux_version(5, 10, 223)}) {
    if (series_of(version) == series_of(fixed) && version >= fixed) return false;
  }
  return version >= linux_version(4, 7) && version < linux_version(5, 13);
}

// Whether a tracepoint could do that on the running kernel: a program's path can be a page long.
inline bool may_overrun_filter(const std::string& event) {
  return event == "sched/sched_process_exec" && overruns_filtered_events(kernel_version());
}

}  // namespace boardtap::agent
