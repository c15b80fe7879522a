// What a process has mapped, as /proc shows it.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "base/file.h"

namespace boardtap::agent::process {

struct Mapping {
  uint64_t start = 0;
  uint64_t end = 0;
  uint64_t offset = 0;  // Into the file.
  uint64_t inode = 0;
  bool is_executable = false;
  std::string path;     // Without " (deleted)". "[vdso]" and the like, or empty, if it has no file.
  uint64_t device = 0;  // As makedev() gives it. 0 if unknown.
  bool is_deleted = false;
};

// By address. Empty for a kernel thread, and for a process that has ended.
std::vector<Mapping> read_mappings(uint32_t pid);

// The link in /proc that leads to the mapped file, for as long as that stays mapped.
std::string link_to(uint32_t pid, const Mapping& mapping);

// The very file that is mapped, even if it is deleted or in a chroot. None if it is out of reach.
Fd open_mapped_file(uint32_t pid, const Mapping& mapping);

}  // namespace boardtap::agent::process
