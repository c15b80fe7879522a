// From an address to its source line and the calls inlined there, by the DWARF of any ELF file.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "base/file.h"
#include "symbols/dwarf/die.h"
#include "symbols/elf/code_names.h"

namespace boardtap::symbols {

class SourceMap {
 public:
  // `elf` must outlive it. The file that dwz shares among debug files is sought near `path`.
  SourceMap(Elf* elf, const std::string& path);

  // As CodeNames::frames_at. No line that begins before `symbol_start` is taken.
  std::vector<SourceFrame> frames_at(uint64_t address, uint64_t symbol_start);

 private:
  struct Unit {
    std::vector<CodeRange> functions;
    bool has_nested = false;
    // The lines of code that the linker dropped lie from address 0 up to here, among the true ones.
    uint64_t dropped_end = 0;
  };
  using Handle = std::unique_ptr<Dwarf, int (*)(Dwarf*)>;

  static void add_functions(Dwarf_Die parent, int depth, Unit& unit);

  void open_shared_file(const std::string& path);
  std::optional<Dwarf_Die> unit_at(uint64_t address);
  std::optional<Dwarf_Die> function_at(Dwarf_Die unit, uint64_t address);
  SourceLine line_at(Dwarf_Die unit, uint64_t address, uint64_t earliest);
  SourceLine place(Dwarf_Die die, unsigned file_attribute, unsigned line_attribute);
  const std::string& full_path(const char* path, Dwarf_Die unit);
  const SourceFrame& describe(Dwarf_Die function);

  Fd shared_file_;
  Handle shared_{nullptr, dwarf_end};
  Handle dwarf_;
  std::optional<std::vector<CodeRange>> unit_code_;
  std::map<const void*, Unit> units_;
  std::unordered_map<const char*, std::string> paths_;
  std::unordered_map<const void*, SourceFrame> described_;
};

}  // namespace boardtap::symbols
