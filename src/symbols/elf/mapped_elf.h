// An ELF file that libelf has mapped, with its headers read.
#pragma once

#include <gelf.h>

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "base/file.h"

namespace boardtap::symbols {

struct ElfSection : GElf_Shdr {
  std::string_view name;
  Elf_Scn* handle = nullptr;

  bool is_code() const { return (sh_flags & SHF_EXECINSTR) != 0; }
  Elf_Data* data() const { return elf_getdata(handle, nullptr); }
  std::string_view bytes() const;  // Unlike raw_bytes(), these are what libdw has decompressed.
  std::string_view raw_bytes() const;
  std::vector<GElf_Rela> relocations() const;  // None unless it is a SHT_REL or a SHT_RELA.
};

// By index, so from the null section on. Empty if the headers are damaged.
std::vector<ElfSection> sections_of(Elf* elf);

struct MappedElf {
  MappedElf() = default;
  // The file need not be open, or be ELF. `header` is then all zeros.
  explicit MappedElf(Fd opened);
  // The same for a file that may be compressed, whole or by section. Throws as unpacked_copy().
  MappedElf(Fd opened, const std::string& path);

  Elf* get() const { return elf.get(); }
  bool is_elf() const { return header.e_ident[EI_MAG0] != 0; }
  // The first such section, or null.
  const ElfSection* named(std::string_view name) const;
  const ElfSection* of_type(uint32_t type) const;
  bool has_dwarf() const;
  std::string build_id() const;  // Empty if it has none.

  Fd file;
  std::unique_ptr<Elf, int (*)(Elf*)> elf{nullptr, elf_end};
  GElf_Ehdr header{};
  std::vector<ElfSection> sections;

 private:
  void read(Elf* opened);
};

// Throws Failure if it cannot be opened, or with `path` and `otherwise` if it is no regular file.
Fd open_regular(const std::string& path, const char* otherwise = " is not a regular file");

}  // namespace boardtap::symbols
