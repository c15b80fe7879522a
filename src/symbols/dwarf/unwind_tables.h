// Reads DWARF's CFI as unwind rules, and compiles a program's .eh_frame and .debug_frame into the
// tables that the agent unwinds by.
#pragma once

#include <elfutils/libdw.h>

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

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
  UnwindTables(UnwindTables&&) noexcept;
  ~UnwindTables();

  bool empty() const;
  // `number` is a link address, shifted by wire::kUnwindPageBits.
  wire::UnwindTable page(uint64_t number) const;

 private:
  class CallFrames;
  std::vector<std::unique_ptr<CallFrames>> sources_;
};

}  // namespace boardtap::symbols
