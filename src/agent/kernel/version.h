// The running kernel's version, for the few things that cannot be found, or safely, by trying.
#pragma once

#include <sys/utsname.h>

#include <compare>
#include <cstdint>
#include <cstdlib>

namespace boardtap::agent {

struct KernelVersion {
  uint32_t major = 0;
  uint32_t minor = 0;
  uint32_t sublevel = 0;  // Some distributions show 0 for it.

  auto operator<=>(const KernelVersion&) const = default;
};

inline KernelVersion kernel_version() {
  utsname names{};
  ::uname(&names);
  KernelVersion version;
  char* at = names.release;
  for (uint32_t* part : {&version.major, &version.minor, &version.sublevel}) {
    *part = static_cast<uint32_t>(std::strtoul(at, &at, 10));
    if (*at != '.') break;
    at++;
  }
  return version;
}

}  // namespace boardtap::agent
