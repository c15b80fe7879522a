#include "symbols/dwarf/line_table.h"

#include <algorithm>

#include "symbols/dwarf/debug_info.h"
#include "symbols/dwarf/entries.h"

namespace boardtap::symbols {

Definition definition_of(const DebugInfo& info, Dwarf_Die function) {
  return {info.file_of(function), line_of(function)};
}

LineTable::LineTable(const DebugInfo& info, Dwarf_Die unit) {
  std::map<uint64_t, Definition> entries;
  for (const Dwarf_Die& die : entries_of(unit)) {
    if (tag_of(die) != DW_TAG_subprogram || is_declaration(die)) continue;
    const Definition function = definition_of(info, die);
    last_lines_.emplace(function, function.line);
    const std::vector<AddressRange> code = ranges_of(die);
    if (!code.empty()) entries.emplace(code[0].start, function);
  }

  Dwarf_Lines* lines = nullptr;
  size_t count = 0;
  if (dwarf_getsrclines(&unit, &lines, &count) != 0) return;
  rows_.reserve(count);
  for (size_t i = 0; i < count; ++i) {
    Dwarf_Line* entry = dwarf_onesrcline(lines, i);
    Row row{.has_instruction = true};
    Dwarf_Addr address = 0;
    bool is_end = false;
    int line = 0;
    int column = 0;
    dwarf_lineendsequence(entry, &is_end);
    if (is_end || dwarf_lineaddr(entry, &address) != 0) continue;
    dwarf_lineno(entry, &line);
    dwarf_linecol(entry, &column);
    dwarf_linebeginstatement(entry, &row.begins_statement);
    row.moment.address = arch::code_address(address);
    row.line = static_cast<uint32_t>(line);
    row.column = static_cast<uint32_t>(column);
    if (!rows_.empty() && rows_.back().moment.address == row.moment.address) {
      rows_.back().has_instruction = false;
      row.moment.view = rows_.back().moment.view + 1;
    }

    // DWARF does not say where a function's text ends, so it runs to the next one.
    row.function.file = info.source_path(dwarf_linesrc(entry, nullptr, nullptr), unit);
    auto owner = last_lines_.upper_bound({row.function.file, row.line});
    if (owner != last_lines_.begin() && (--owner)->first.file == row.function.file) {
      row.function = owner->first;
      owner->second = std::max(owner->second, row.line);
    }
    rows_.push_back(row);
  }
  for (const auto& [address, function] : entries) restart_views(address, function);
}

// A function that ends in a call leaves rows at the address of the next, whose views the assembler
// counts from 0 again, with nothing in the table to show it.
void LineTable::restart_views(uint64_t entry, const Definition& function) {
  const std::span<const Row> here = rows_in({entry, entry + 1});
  const Row* opening = nullptr;
  for (const Row& row : here) {
    const bool is_own = row.begins_statement && row.function == function;
    if (is_own && (opening == nullptr || row.line < opening->line)) opening = &row;
  }
  if (opening == nullptr) return;
  const uint32_t strays = opening->moment.view;
  for (Row& row : std::span(rows_).subspan(here.data() - rows_.data(), here.size())) {
    if (row.moment.view < strays) {
      row = {.moment = {entry}};
    } else {
      row.moment.view -= strays;
    }
  }
}

std::span<const Row> LineTable::rows_in(AddressRange range) const {
  const auto address = [](const Row& row) { return row.moment.address; };
  const auto first = std::ranges::lower_bound(rows_, range.start, {}, address);
  return {first, std::ranges::lower_bound(first, rows_.end(), range.end, {}, address)};
}

uint32_t LineTable::last_line(const Definition& function) const {
  const auto found = last_lines_.find(function);
  return found != last_lines_.end() ? found->second : function.line;
}

}  // namespace boardtap::symbols
