// Reads DWARF's CFI as unwind rules, and compiles a program's .eh_frame and .debug_frame into the
// tables that the agent unwinds by.
#pragma once

#include <elfutils/libdw.h>

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "symbols/elf/mapped_elf.h"
#include "wire/protocol/unwind_table.h"

namespace boardtap::symbols {

struct CfiRow {
  arch::UnwindRule rule;
  uint64_t end = 0;       // It holds up to this address.
  bool loses_fp = false;  // A frame pointer is kept in a way that the rule cannot say.
};
// None if the table is null, or has nothing for that address.
std::optional<CfiRow> cfi_row_at(Dwarf_CFI* table, uint64_t address, const arch::Architecture& cpu);

class UnwindTables {
 public:
  // The file as it runs, and its separate debug file. One that cannot be read has no call frames.
  UnwindTables(const std::string& code_path, const std::string& debug_path);

  bool empty() const { return sources_.empty(); }
  // `number` is a link address, shifted by wire::kUnwindPageBits.
  wire::UnwindTable page(uint64_t number) const;

 private:
  // One section of one file.
  struct CallFrames {
    MappedElf elf;
    std::unique_ptr<Dwarf, int (*)(Dwarf*)> dwarf{nullptr, dwarf_end};
    std::unique_ptr<Dwarf_CFI, int (*)(Dwarf_CFI*)> own_table{nullptr, dwarf_cfi_end};
    Dwarf_CFI* table = nullptr;
    const arch::Architecture* cpu = nullptr;
    // The entries of functions that the linker dropped lie from 0 up to here, over the true code.
    uint64_t dropped_end = 0;
  };

  void add(const std::string& path, bool is_debug_frame);

  std::vector<CallFrames> sources_;
};

}  // namespace boardtap::symbols
