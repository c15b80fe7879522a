// A kernel module's file, and linking it so that it can be read as a vmlinux is.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>

#include "symbols/elf/made_image.h"
#include "symbols/elf/mapped_elf.h"

namespace boardtap::symbols {

class ModuleFile {
 public:
  // It may be compressed with gzip, xz or zstd. Throws Failure unless it is a module for `cpu`.
  ModuleFile(std::string path, const arch::Architecture& cpu);

  const std::string& path() const { return path_; }
  std::string build_id() const { return elf_.build_id(); }  // Empty if it has none.
  bool has_debug_info() const { return elf_.has_dwarf(); }
  bool has_code() const;  // A separate debug file has none.

  // The distance of a section of resident code from the module's start, if that is known.
  using CodePlace = std::function<std::optional<uint64_t>(const std::string& section)>;
  // `code` gives the bytes that this file lacks. Other sections come after the code, far apart.
  ImageParts link(const ModuleFile& code, const CodePlace& place) const;

 private:
  std::string path_;
  MappedElf elf_;
};

}  // namespace boardtap::symbols
