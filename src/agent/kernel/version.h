// The running kernel's version, for the few things that cannot be found, or safely, by trying.
#pragma once

#include <sys/utsname.h>

#include <cstdint>

#include "base/parse.h"

namespace boardtap::agent {

// These compare as versions do.
constexpr uint32_t linux_version(uint32_t major, uint32_t minor, uint32_t sublevel = 0) {
  return major << 24 | minor << 16 | sublevel;
}
constexpr uint32_t series_of(uint32_t version) { return version >> 16; }

// Some distributions show 0 for the sublevel.
inline uint32_t kernel_version() {
  utsname names{};
  ::uname(&names);
  uint32_t parts[3] = {};
  std::string_view rest = names.release;
  for (uint32_t& part : parts) {
    part = static_cast<uint16_t>(take_number(rest));
    if (!rest.starts_with('.')) break;
    rest.remove_prefix(1);
  }
  return linux_version(parts[0], parts[1], parts[2]);
}

}  // namespace boardtap::agent
