// What a process has mapped, as /proc/PID/maps shows it.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "base/file.h"

namespace boardtap::linux {

struct Mapping {
  uint64_t start = 0;
  uint64_t end = 0;
  uint64_t offset = 0;  // Into the file.
  uint64_t inode = 0;
  bool is_executable = false;
  std::string path;     // Without " (deleted)". "[vdso]" and the like, or empty, if it has no file.
  uint64_t device = 0;  // As makedev() gives it. 0 if unknown.
  bool is_deleted = false;
  std::array<char, 4> permissions{};  // Such as "r-xp".
};

// Leaves out lines that make no sense.
std::vector<Mapping> parse_maps(std::string_view text);

// Decodes the body of a PERF_RECORD_MMAP2. The path keeps any " (deleted)".
Mapping parse_mapping_record(std::string_view body, uint32_t* protection = nullptr);

// By address. Empty for a kernel thread, and for a process that has ended.
std::vector<Mapping> read_mappings(uint32_t pid);

// The link in /proc/PID that leads to the mapped file, for as long as that stays mapped.
std::string map_files_name(const Mapping& mapping);

// The very file that is mapped, even if it is deleted or in a chroot. None if it is out of reach.
Fd open_mapped_file(uint32_t pid, const Mapping& mapping);

}  // namespace boardtap::linux
