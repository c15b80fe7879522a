#include "symbols/dwarf/globals.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/near_names.h"
#include "symbols/dwarf/entries.h"
#include "symbols/dwarf/location.h"
#include "symbols/values/unreadable.h"

namespace boardtap::symbols {
namespace {

bool is_variable(Dwarf_Die die) { return tag_of(die) == DW_TAG_variable; }

const Symbol* global_symbol(const DebugInfo& info, std::string_view name) {
  const Symbol* symbol = info.file().symbols().find(name);
  return symbol != nullptr && symbol->is_global ? symbol : nullptr;
}

Unreadable ambiguous(std::string_view name, std::string_view example) {
  return not_defined(fmt::format("several variables are called '{}'", name),
                     {fmt::format("say which, as in @var(\"{}\")", example)});
}

std::optional<Value> in_unit(const DebugInfo& info, Dwarf_Die unit, std::string_view name,
                             const std::string& spelling) {
  std::optional<Dwarf_Die> found;
  for (const Dwarf_Die& die : entries_of(unit)) {
    if (!is_variable(die) || !info.is_called(die, name)) continue;
    if (found && info.full_name(*found) != info.full_name(die)) {
      if (info.full_name(*found) == name) continue;
      if (info.full_name(die) != name) throw ambiguous(name, info.full_name(die));
      found.reset();
    }
    if (!found || is_declaration(*found)) found = die;
  }
  if (!found) return std::nullopt;
  if (const auto linked = string_of(*found, DW_AT_linkage_name); !linked.empty()) name = linked;

  // The symbol comes first: this unit's own definition may be a weak one that lost.
  const Symbol* symbol = has_flag(*found, DW_AT_external) ? global_symbol(info, name) : nullptr;
  if (symbol == nullptr && is_declaration(*found) && has_flag(*found, DW_AT_external)) {
    if (auto place = imported_place(info.file(), name)) {
      return Value(info.type_of(*found), std::move(*place), spelling);
    }
    const DebugInfo* kernel = info.base();
    symbol = kernel != nullptr ? global_symbol(*kernel, name) : nullptr;
    if (symbol != nullptr) {
      return Value(info.type_of(*found), image_place(kernel->file(), symbol->offset), spelling);
    }
  }
  Place place = symbol != nullptr ? image_place(info.file(), symbol->offset)
                                  : static_place(info, *found).value_or(Place{});
  // GCC gives an AArch64 thread's variables no place at all.
  if (place.empty() &&
      (info.file().section_range(".tdata") || info.file().section_range(".tbss"))) {
    place = {
        {.obstacle = "is thread-local or optimised out: it has no location that a probe can read"}};
  }
  return Value(info.type_of(*found), place, spelling);
}

std::optional<Value> anywhere(const DebugInfo& info, std::string_view name, bool external,
                              const std::string& spelling) {
  const std::optional<Dwarf_Die> die = info.find(name, [&](Dwarf_Die candidate) {
    return is_variable(candidate) && has_flag(candidate, DW_AT_external) == external &&
           (external || has_own(candidate, DW_AT_location) || is_declaration(candidate));
  });
  return die ? in_unit(info, unit_of(*die), name, spelling) : std::nullopt;
}

// Of several, the one with the shortest path.
Dwarf_Die unit_named(const DebugInfo& info, std::string_view file) {
  std::optional<Dwarf_Die> best;
  for (const Dwarf_Die& unit : info.units()) {
    if (!path_ends_with(name_of(unit), file)) continue;
    if (!best || name_of(unit).size() < name_of(*best).size()) best = unit;
  }
  if (!best) {
    throw not_defined(fmt::format("no source file '{}' was compiled into {}", file,
                                  info.file().title("the vmlinux")));
  }
  return *best;
}

Unreadable no_such_global(const DebugInfo& info, std::string_view name, const std::string& where) {
  NearNames near(name);
  for (const Symbol& symbol : info.file().symbols().all()) {
    if (symbol.kind == Symbol::Kind::Data && !symbol.name.starts_with("__k")) {
      near.consider(symbol.name);
    }
  }
  return not_defined(fmt::format("no global variable '{}' in {}", name, where),
                     did_you_mean(near.best()));
}

// C++ gives a variable another name as a symbol, so this goes by the debug information alone.
Value in_program(const DebugInfo& info, std::string_view name, const std::string& spelling) {
  std::vector<Dwarf_Die> found;
  const std::optional<Dwarf_Die> global = info.find(name, [&](Dwarf_Die die) {
    if (!is_variable(die) || !has_own(die, DW_AT_location)) return false;
    const auto is_same = [&](Dwarf_Die other) {
      return has_flag(die, DW_AT_external) && info.full_name(other) == info.full_name(die);
    };
    if (std::ranges::none_of(found, is_same)) found.push_back(die);
    return has_flag(die, DW_AT_external) && info.full_name(die) == name;
  });
  if (global) found = {*global};
  if (found.size() > 1) {
    throw ambiguous(
        name, fmt::format("{}@{}", info.full_name(found[0]), info.file_of_unit(unit_of(found[0]))));
  }
  const std::optional<Dwarf_Die> die = found.empty() ? info.find(name, is_variable) : found[0];
  if (auto value = die ? in_unit(info, unit_of(*die), name, spelling) : std::nullopt) return *value;
  throw no_such_global(info, name, info.file().title(""));
}

}  // namespace

std::optional<Value> global_seen_from(const DebugInfo& info, Dwarf_Die unit, std::string_view name,
                                      const std::string& spelling) {
  if (auto value = in_unit(info, unit, name, spelling)) return value;
  // A compiler describes only the declarations that a unit uses.
  const Symbol* symbol = global_symbol(info, name);
  if (symbol == nullptr || symbol->kind == Symbol::Kind::Function) return std::nullopt;
  return anywhere(info, name, true, spelling);
}

Value find_global(const DebugInfo& info, std::string_view wanted) {
  const std::string spelling = fmt::format("@var(\"{}\")", wanted);
  const std::string_view name = wanted.substr(0, wanted.find('@'));
  if (name.size() < wanted.size()) {
    const Dwarf_Die unit = unit_named(info, wanted.substr(name.size() + 1));
    if (auto value = global_seen_from(info, unit, name, spelling)) return *value;
    throw no_such_global(info, name, info.file_of_unit(unit));
  }

  if (info.file().is_program()) return in_program(info, name, spelling);
  const bool external = global_symbol(info, name) != nullptr;
  const auto count = std::ranges::count(info.file().symbols().all(), name, &Symbol::name);
  if (!external && count > 1) {
    throw not_defined(fmt::format("{} files each define a static '{}'", count, name),
                      {fmt::format("say which: @var(\"{}@FILE.c\")", name)});
  }
  if (auto value = count > 0 ? anywhere(info, name, external, spelling) : std::nullopt) {
    return *value;
  }
  throw no_such_global(info, name, "the kernel");
}

}  // namespace boardtap::symbols
