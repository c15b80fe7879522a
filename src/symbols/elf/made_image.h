// Makes a kernel image in memory, so that a module or BTF can be read as a vmlinux is.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "base/file.h"
#include "symbols/elf/elf_image.h"

namespace boardtap::symbols {

// Where such an image starts. DWARF takes address 0 for code that was discarded.
inline constexpr uint64_t kImageStart = 0x10000000;

struct ImageParts {
  struct Section {
    std::string name;
    std::string bytes;  // Empty if they are not known.
    uint64_t flags = 0;
    uint64_t address = 0;
    uint64_t size = 0;
  };
  struct Symbol {
    std::string name;
    size_t section = 0;  // In `sections`.
    uint64_t address = 0;
    uint64_t size = 0;
    uint8_t info = 0;  // As st_info.
  };

  std::vector<Section> sections;
  std::vector<Symbol> symbols;  // _stext must be among them.
};

// `name` is for messages. _stext gets the offset `origin`. Throws Failure.
std::unique_ptr<ElfImage> make_image(const std::string& name, const arch::Architecture& cpu,
                                     const ImageParts& parts, TextOffset origin);

// A file with no name that holds `bytes`. Throws Failure.
Fd memory_file(std::string_view bytes);

}  // namespace boardtap::symbols
