// The running kernel's version, for the few things that cannot be found by trying.
#pragma once

#include <sys/utsname.h>

#include <cstdint>
#include <cstdlib>

namespace boardtap::agent {

constexpr uint32_t series_of(uint32_t major, uint32_t minor) { return major << 8 | minor; }

inline uint32_t kernel_series() {
  utsname names{};
  ::uname(&names);
  char* rest = nullptr;
  const auto major = static_cast<uint32_t>(std::strtoul(names.release, &rest, 10));
  return series_of(major, static_cast<uint32_t>(std::strtoul(rest + 1, nullptr, 10)));
}

}  // namespace boardtap::agent
