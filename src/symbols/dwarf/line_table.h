// One unit's map from addresses to source lines, and from lines to the functions that they are in.
#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <string_view>
#include <vector>

#include "symbols/dwarf/die.h"
#include "symbols/elf/address.h"

namespace boardtap::symbols {

class DebugInfo;

// Where the text of a function begins. A macro can make several functions at one place.
struct Definition {
  std::string_view file;
  uint32_t line = 0;
  auto operator<=>(const Definition&) const = default;  // NOLINT(modernize-use-nullptr)
};

Definition definition_of(const DebugInfo& info, Dwarf_Die function);

struct Row {
  Moment moment;
  Definition function;  // Its file is the row's.
  uint32_t line = 0;
  uint32_t column = 0;
  bool begins_statement = false;
  bool has_instruction = false;  // Only the last row at an address tells of the instruction there.
};

class LineTable {
 public:
  LineTable(const DebugInfo& info, Dwarf_Die unit);

  std::span<const Row> rows_in(AddressRange range) const;  // In order.
  uint32_t last_line(const Definition& function) const;    // That this unit has code for.

 private:
  void restart_views(uint64_t entry, const Definition& function);

  std::vector<Row> rows_;
  std::map<Definition, uint32_t> last_lines_;
};

}  // namespace boardtap::symbols
