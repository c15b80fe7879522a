// Finds the code that a name, a source file and lines stand for, in all of a file's DWARF.
#pragma once

#include <map>
#include <optional>
#include <vector>

#include "symbols/dwarf/code_location.h"
#include "symbols/dwarf/debug_info.h"
#include "symbols/dwarf/file_filter.h"
#include "symbols/dwarf/function_body.h"
#include "symbols/dwarf/source_pattern.h"

namespace boardtap::symbols {

class SourceSearch {
 public:
  // Both must outlive it.
  SourceSearch(const DebugInfo& info, const SourcePattern& pattern);

  // Whether a function's text is in the pattern's file and has one of its lines.
  bool is_in_place(const Symbol& function);

  // Each of these takes the functions that the pattern names, in the order of their code.
  std::vector<CodeLocation> inlined_calls();
  // One call of each, with no way to its variables. The pattern must name no lines.
  std::vector<CodeLocation> one_inlined_call_each() const;
  std::vector<CodeLocation> calls();       // Inlined or not.
  std::vector<CodeLocation> statements();  // All of them, whatever lines the pattern has.

 private:
  using Finder = std::vector<CodeLocation> (FunctionBody::*)(const Definition&) const;

  std::vector<CodeLocation> find(Finder finder, bool only_inlined);
  std::vector<Dwarf_Die> units(bool only_inlined);
  std::optional<Dwarf_Die> unit_of_global() const;
  bool is_named(Dwarf_Die function) const;
  bool admits(Dwarf_Die unit);
  bool is_in_place(Dwarf_Die function, Dwarf_Die unit) const;

  const DebugInfo& info_;
  const SourcePattern& pattern_;
  FileFilter filter_;
  std::map<const void*, bool> admitted_;
};

}  // namespace boardtap::symbols
