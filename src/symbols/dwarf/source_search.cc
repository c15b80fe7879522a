#include "symbols/dwarf/source_search.h"

#include <algorithm>
#include <set>
#include <unordered_map>

#include "symbols/dwarf/entries.h"
#include "symbols/dwarf/name_search.h"

namespace boardtap::symbols {
namespace {

bool defines_function(Dwarf_Die die, bool only_inlined) {
  return tag_of(die) == DW_TAG_subprogram &&
         (only_inlined ? has_own(die, DW_AT_inline) : !is_declaration(die));
}

std::vector<Dwarf_Die> units_with_inlined(const DebugInfo& info, const SourcePattern& pattern) {
  std::set<size_t> indices;
  for (const FunctionIndex::Inlined& function : info.index().inlined()) {
    if (!pattern.matches_name(function.name)) continue;
    for (const size_t index : function.units()) indices.insert(index);
  }
  std::vector<Dwarf_Die> units;
  for (const size_t index : indices) {
    if (index < info.units().size()) units.push_back(info.units()[index]);
  }
  return units;
}

}  // namespace

SourceSearch::SourceSearch(const DebugInfo& info, const SourcePattern& pattern)
    : info_(info), pattern_(pattern), filter_(info.file(), pattern.file) {}

bool SourceSearch::is_named(Dwarf_Die function) const {
  if (!info_.file().is_program()) return pattern_.matches_name(name_of(function));
  if (pattern_.matches_qualified(info_.full_name(function))) return true;
  if (!pattern_.name.starts_with("_Z") && pattern_.name.find('(') == std::string::npos)
    return false;
  const std::string_view symbol = string_of(function, DW_AT_linkage_name);
  return !symbol.empty() && pattern_.matches_symbol(symbol);
}

bool SourceSearch::admits(Dwarf_Die unit) {
  const auto [known, is_new] = admitted_.try_emplace(unit.addr);
  if (is_new) known->second = filter_.admits(unit);
  return known->second;
}

bool SourceSearch::is_in_place(Dwarf_Die function, Dwarf_Die unit) const {
  if (pattern_.file.empty()) return true;
  const Definition definition = definition_of(info_, function);
  if (!pattern_.matches_file(definition.file)) return false;
  return pattern_.lines.empty() ||
         pattern_.matches_lines({definition.line, info_.lines_of(unit).last_line(definition)},
                                definition.line);
}

bool SourceSearch::is_in_place(const Symbol& function) {
  if (info_.has_index() && pattern_.lines.empty()) {
    const auto definition = info_.index().definition(function.offset, function.name);
    return definition && (pattern_.file.empty() || pattern_.matches_file(definition->file));
  }
  const LinkAddress entry = info_.file().address_of(function.offset);
  const std::optional<Dwarf_Die> unit = info_.unit_of_function(entry);
  if (!unit || !admits(*unit)) return false;
  const std::optional<Dwarf_Die> die = info_.function_at(entry, SymbolName(function.name).function);
  return die && is_in_place(*die, *unit);
}

// A global function of a .c file can be inlined only there, which spares a search of the rest.
std::optional<Dwarf_Die> SourceSearch::unit_of_global() const {
  const Symbol* symbol = info_.file().symbols().find(pattern_.name);
  if (symbol == nullptr || !symbol->is_global || !pattern_.file.empty()) return std::nullopt;
  const auto function = info_.function_at(info_.file().address_of(symbol->offset), pattern_.name);
  if (!function || !info_.file_of(*function).ends_with(".c")) return std::nullopt;
  return unit_of(*function);
}

// Those that define a function with a name that matches.
std::vector<Dwarf_Die> SourceSearch::units(bool only_inlined) {
  const bool is_kernel = !info_.file().is_program();
  if (const auto unit = is_kernel ? unit_of_global() : std::nullopt) return {*unit};
  if (is_kernel && only_inlined && has_wildcard(pattern_.name) && pattern_.file.empty()) {
    return units_with_inlined(info_, pattern_);
  }
  std::vector<Dwarf_Die> admitted(info_.units().begin(), info_.units().end());
  std::erase_if(admitted, [&](Dwarf_Die unit) { return !admits(unit); });
  const auto is_wanted = [&](Dwarf_Die die) { return defines_function(die, only_inlined); };
  std::vector<Dwarf_Die> found;
  if (is_kernel && !has_wildcard(pattern_.name)) {
    search_by_name(info_.file(), admitted, pattern_.name, is_wanted, [&](Dwarf_Die die) {
      if (found.empty() || found.back().cu != die.cu) found.push_back(unit_of(die));
      return false;
    });
    return found;
  }
  for (const Dwarf_Die& unit : admitted) {
    // Link-time optimisation puts code in units of its own, which name no function.
    const bool is_lto = !is_kernel && name_of(unit).ends_with("<artificial>");
    const auto is_match = [&](Dwarf_Die die) { return is_wanted(die) && is_named(die); };
    if (is_lto || std::ranges::any_of(entries_of(unit), is_match)) found.push_back(unit);
  }
  return found;
}

std::vector<CodeLocation> SourceSearch::find(Finder finder, bool only_inlined) {
  std::optional<std::vector<TextOffset>> patched;
  std::vector<CodeLocation> locations;
  std::set<uint64_t> seen;
  for (const Dwarf_Die& unit : units(only_inlined)) {
    std::unordered_map<const void*, bool> verdicts;
    const auto is_wanted = [&](const Copy& copy) {
      if (only_inlined && !copy.is_inlined()) return false;
      const auto [verdict, is_new] = verdicts.try_emplace(copy.origin.addr);
      if (is_new) {
        verdict->second = is_named(copy.origin) && is_in_place(copy.origin, unit);
      }
      return verdict->second;
    };

    for (const Dwarf_Die& function : entries_of(unit)) {
      if (!defines_function(function, false)) continue;
      const std::vector<Copy> copies = copies_in(info_, function);
      std::set<Definition> definitions;
      for (const Copy& copy : copies) {
        if (is_wanted(copy)) definitions.insert(definition_of(info_, copy.origin));
      }
      // Every unit that uses a function of a C++ header describes the one copy that is kept.
      if (definitions.empty() || !seen.insert(copies[0].entry.address).second) continue;
      if (!patched) patched = info_.file().absolute_table("__jump_table");
      const FunctionBody body(info_, copies, *patched);
      for (const Definition& definition : definitions) {
        for (CodeLocation& location : (body.*finder)(definition)) {
          if (only_inlined && location.copy == location.compiled) continue;
          if (is_named(info_.entry(location.copy))) locations.push_back(std::move(location));
        }
      }
    }
  }
  std::ranges::stable_sort(locations, {}, &CodeLocation::moment);
  return locations;
}

std::vector<CodeLocation> SourceSearch::inlined_calls() { return find(&FunctionBody::calls, true); }

std::vector<CodeLocation> SourceSearch::one_inlined_call_each() const {
  std::vector<CodeLocation> locations;
  for (const auto& [name, definition, call, units] : info_.index().inlined()) {
    if (!call || !pattern_.matches_name(name)) continue;
    if (!pattern_.file.empty() && !pattern_.matches_file(definition.file)) continue;
    locations.push_back(
        {.name = name, .definition = definition, .line = definition.line, .probes = {*call}});
  }
  return locations;
}

std::vector<CodeLocation> SourceSearch::calls() { return find(&FunctionBody::calls, false); }

std::vector<CodeLocation> SourceSearch::statements() {
  return find(&FunctionBody::statements, false);
}

}  // namespace boardtap::symbols
