// What the host and a standalone file say when the agent could not find where the kernel is.
#pragma once

namespace boardtap::wire {

inline constexpr const char* kNoKernelAddresses =
    "cannot name the kernel's addresses, since the board does not show where _stext is: that needs "
    "root, /proc/kallsyms, and a kernel.kptr_restrict that is under 2 or that root can change";

}  // namespace boardtap::wire
