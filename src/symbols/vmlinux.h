// A kernel's ELF file: its identity, its symbols and its initialised data.
#pragma once

#include <libelf.h>

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "arch/cpu.h"
#include "base/file.h"
#include "symbols/address.h"
#include "symbols/symbol_table.h"

namespace boardtap::symbols {

class Vmlinux {
 public:
  // Maps the file. Throws Failure, saying what it is instead, unless it is an ARM kernel's ELF
  // file.
  // With `file`, `path` only names it. _stext is at the offset `origin`.
  explicit Vmlinux(std::string path, Fd file = {}, TextOffset origin = {});

  const std::string& path() const { return path_; }
  const arch::Architecture& cpu() const { return *cpu_; }
  // The old 32-bit ABI lays out arguments differently.
  bool has_old_abi() const { return has_old_abi_; }
  Elf* elf() const { return elf_.get(); }

  std::string build_id() const;  // Empty if it has none.
  std::string banner() const;    // What /proc/version shows. Empty if it cannot be found.
  std::string release() const;   // Likewise, for uname -r.
  bool has_debug_info() const;
  bool has_symbols() const;

  // These three need has_symbols().
  const SymbolTable& symbols() const;
  TextOffset offset_of(LinkAddress address) const;
  LinkAddress address_of(TextOffset offset) const;

  std::string_view section(std::string_view name) const;  // Empty if there is none.
  // From `address` to the end of its section. Empty if the file does not hold it.
  std::string_view bytes_at(LinkAddress address) const;
  // Up to `count` words from there, relocated.
  std::vector<uint64_t> words_at(LinkAddress address, size_t count) const;
  // The code addresses in the table between two symbols, in order of address.
  std::vector<TextOffset> code_table(std::string_view start, std::string_view stop) const;
  // The same for a section such as __ex_table, which holds whole addresses only on 32-bit ARM.
  std::vector<TextOffset> arm_table(const std::string& section) const;

 private:
  struct Section {
    std::string_view name;
    Elf_Scn* handle = nullptr;
    uint32_t type = 0;
    uint64_t flags = 0;
    uint64_t address = 0;
    uint32_t link = 0;
  };

  void check_header(std::string_view start, uint64_t file_size);
  void read_sections(uint64_t file_size);
  const Section* section_of_type(uint32_t type) const;
  void read_symbols() const;
  void relocate(LinkAddress table, std::vector<uint64_t>& words) const;

  std::string path_;
  Fd file_;
  TextOffset origin_;
  std::unique_ptr<Elf, int (*)(Elf*)> elf_{nullptr, elf_end};
  const arch::Architecture* cpu_ = nullptr;
  bool has_old_abi_ = false;
  std::vector<Section> sections_;  // By index.
  mutable std::optional<SymbolTable> symbols_;
  mutable LinkAddress text_start_;
};

}  // namespace boardtap::symbols
