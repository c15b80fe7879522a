#include "agent/process/fingerprint.h"

#include <elf.h>

#include <algorithm>

#include "agent/core/liveness.h"
#include "wire/protocol/fingerprint.h"

namespace boardtap::agent::process {

std::string fingerprint_of(const linux::ElfFile& elf) {
  if (std::string id = elf.build_id(); !id.empty()) return id;
  wire::Checksum code;
  std::string block(wire::Checksum::kBlock, '\0');
  for (const linux::ElfFile::Segment& segment : elf.segments()) {
    if (segment.type != PT_LOAD || !segment.is_executable) continue;
    const uint64_t end = segment.offset + segment.size;
    for (uint64_t at = std::max(segment.offset, elf.headers_end()); at < end; at += block.size()) {
      const size_t count = elf.read_at(
          at, block.data(), static_cast<size_t>(std::min<uint64_t>(block.size(), end - at)));
      if (count == 0) break;
      code.add({block.data(), count});
      Heartbeat::beat();
    }
  }
  return wire::fingerprint_of(code);
}

}  // namespace boardtap::agent::process
