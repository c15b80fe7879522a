// What a script or the agent can ask the host about a kernel address.
#pragma once

#include <cstdint>

namespace boardtap::wire {

// library/symbols.stp passes these by number.
enum class SymbolTopic : uint8_t {
  Name,    // "vfs_read"
  Offset,  // "vfs_read+0x1c/0x2d4 [kernel]"
  Module,  // "kernel"
  Line,    // "fs/read_write.c:450"
  // Likewise for a return address, which belongs to the call before it.
  CallOffset,
  CallLine,
};

}  // namespace boardtap::wire
