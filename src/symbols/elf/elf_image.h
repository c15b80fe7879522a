// The ELF file of a kernel, or of a program: its identity, its symbols and its initialised data.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "arch/host/cpu.h"
#include "symbols/elf/address.h"
#include "symbols/elf/mapped_elf.h"
#include "symbols/elf/symbol_table.h"

namespace boardtap::symbols {

class ElfImage {
 public:
  // Maps the file. Throws Failure, saying what it is instead, unless it is an ARM kernel's ELF
  // file.
  // With `file`, `path` only names it. _stext is at the offset `origin`.
  explicit ElfImage(std::string path, Fd file = {}, TextOffset origin = {});
  // The same view of a program or library, in which a TextOffset is a link address. `debug` may be
  // empty, or `code` itself. `name` is for messages.
  static std::unique_ptr<ElfImage> of_program(const std::string& name, const std::string& code,
                                              const std::string& debug);

  bool is_program() const { return !program_.empty(); }
  // For messages: the program's name, or else `otherwise`.
  std::string title(const char* otherwise) const { return is_program() ? program_ : otherwise; }
  // The file that runs, where this is only its debug file.
  const ElfImage& code() const { return code_ ? *code_ : *this; }
  const std::string& path() const { return path_; }
  const arch::Architecture& cpu() const { return *cpu_; }
  bool has_old_abi() const { return traits().has_old_abi(elf_.header.e_flags); }
  arch::Floats floats() const {
    return is_program() ? traits().floats(elf_.header.e_flags) : arch::Floats::Soft;
  }
  const MappedElf& mapped() const { return elf_; }
  Elf* elf() const { return elf_.get(); }

  std::string build_id() const { return elf_.build_id(); }  // Empty if it has none.
  std::string banner() const;   // What /proc/version shows. Empty if it cannot be found.
  std::string release() const;  // Likewise, for uname -r.
  bool has_debug_info() const { return has_symbols() && elf_.has_dwarf(); }
  bool has_symbols() const { return is_program() || elf_.of_type(SHT_SYMTAB) != nullptr; }

  // These four need has_symbols().
  const SymbolTable& symbols() const;
  TextOffset offset_of(LinkAddress address) const;
  LinkAddress address_of(TextOffset offset) const;
  const Symbol* symbol_at(uint64_t link) const { return symbols().containing(offset_of({link})); }

  // A program's IFUNC symbols, each at the code that chooses its function. symbols() lacks them.
  const std::vector<Symbol>& indirect_functions() const;
  // The symbol that a program's GOT has at each of its addresses.
  const std::map<uint64_t, std::string_view>& got() const;

  std::optional<AddressRange> section_range(std::string_view name) const;
  std::string_view section(std::string_view name) const;  // Empty if there is none.
  // From `address` to the end of its section. Empty if the file does not hold it.
  std::string_view bytes_at(LinkAddress address) const;
  // Up to `count` words from there, relocated.
  std::vector<uint64_t> words_at(LinkAddress address, size_t count) const;
  // The code addresses in the table between two symbols, in order of address.
  std::vector<TextOffset> code_table(std::string_view start, std::string_view stop) const;
  // The same for a section such as __ex_table, if this CPU keeps whole addresses there.
  std::vector<TextOffset> absolute_table(const std::string& section) const;

 private:
  ElfImage(std::string path, Fd file, TextOffset origin, std::string program);

  const arch::HostTraits& traits() const { return arch::host_traits(*cpu_); }
  void map(Fd file, std::string_view start, uint64_t file_size);
  void read_symbols() const;
  void relocate(LinkAddress table, std::vector<uint64_t>& words) const;

  std::string path_;
  TextOffset origin_;
  std::string program_;
  std::unique_ptr<ElfImage> code_;
  MappedElf elf_;
  const arch::Architecture* cpu_ = nullptr;
  mutable std::optional<SymbolTable> symbols_;
  mutable std::vector<Symbol> indirect_functions_;
  mutable std::optional<std::map<uint64_t, std::string_view>> got_;
  mutable LinkAddress text_start_;
};

}  // namespace boardtap::symbols
