#include "symbols/dwarf/locals.h"

#include <algorithm>
#include <map>
#include <optional>
#include <set>

#include "symbols/dwarf/line_table.h"
#include "symbols/dwarf/location.h"

namespace boardtap::symbols {
namespace {

// An `extern` in a block is not a local, and neither is the compiler's __func__.
bool is_local(Dwarf_Die die) {
  return tag_of(die) == DW_TAG_variable && !name_of(die).empty() &&
         !has_flag(die, DW_AT_declaration) && !has_flag(die, DW_AT_artificial);
}

// The entries of one compiled copy, by the entries that describe their source.
using CompiledVariables = std::map<const void*, Dwarf_Die>;

CompiledVariables compiled_in(Dwarf_Die parent, int depth = 0) {
  CompiledVariables entries;
  for (const Dwarf_Die& die : Children(parent)) {
    const int tag = tag_of(die);
    if (tag == DW_TAG_lexical_block && depth < kDeepestDwarf)
      entries.merge(compiled_in(die, depth + 1));
    if ((tag == DW_TAG_variable || tag == DW_TAG_formal_parameter) &&
        (has_own(die, DW_AT_location) || has_own(die, DW_AT_const_value))) {
      entries.emplace(origin_of(die).addr, die);
    }
  }
  return entries;
}

// A static variable has only the one entry.
Dwarf_Die entry_for(Dwarf_Die source, const CompiledVariables& compiled) {
  return compiled.contains(source.addr) ? compiled.at(source.addr) : source;
}

std::optional<Place> static_local_place(const DebugInfo& info, Dwarf_Die variable) {
  std::optional<Place> place = static_place(info, variable);
  const bool is_static = place && place->size() == 1 && (*place)[0].kind == Piece::Kind::Memory &&
                         (*place)[0].expression.op == Expression::Op::TextAddress;
  return is_static ? place : std::nullopt;
}

// Blocks are judged by their lines: the mark of a statement is often outside its block's code.
class Visibility {
 public:
  Visibility(const DebugInfo& info, const CodeLocation& location)
      : info_(info),
        location_(location),
        copy_(info.entry(location.copy)),
        function_(info.entry(location.compiled)),
        lines_(info.lines_of(unit_of(function_))),
        compiled_(compiled_in(copy_)) {}

  std::vector<PlacedVariable> variables() {
    for (const Dwarf_Die& die : Children(origin_of(copy_))) {
      const bool is_parameter = tag_of(die) == DW_TAG_formal_parameter && !name_of(die).empty();
      if (!is_parameter && !is_local(die)) continue;
      seen_.insert(die.addr);
      variables_.push_back(placed(die));
      parameters_ += is_parameter ? 1 : 0;
    }
    std::stable_partition(variables_.begin(), variables_.end(),
                          [](const PlacedVariable& each) { return each.is_parameter; });
    enter_blocks(copy_, 0);
    return std::move(variables_);
  }

 private:
  PlacedVariable placed(Dwarf_Die source) const {
    const bool is_parameter = tag_of(source) == DW_TAG_formal_parameter;
    const Dwarf_Die die = entry_for(source, compiled_);
    std::optional<Place> place = static_local_place(info_, die);
    if (!place && location_.is_copy_known && (is_parameter || has_begun(die))) {
      place = place_at(info_, function_, die, location_.moment);
      if (place && may_await_store(die, *place)) place.reset();
    }
    return {name_of(source), info_.type_of(source), place.value_or(Place{}), is_parameter};
  }

  // A place that DWARF gives for a whole block holds rubbish until the declaration has run.
  bool has_begun(Dwarf_Die local) const {
    return line_of(local) < location_.line ||
           (line_of(local) == location_.line && has_location_list(local));
  }

  // An inlined call's argument is often stored in its slot only after the call has begun.
  bool may_await_store(Dwarf_Die variable, const Place& place) const {
    return location_.copy != location_.compiled && location_.line == location_.definition.line &&
           !has_location_list(variable) &&
           std::ranges::count(place, Piece::Kind::Memory, &Piece::kind) > 0;
  }

  // The last line for which `block` has code.
  uint32_t last_line(Dwarf_Die block, int depth) const {
    uint64_t last = 0;
    for (const AddressRange& range : ranges_of(block)) {
      for (const Row& row : lines_.rows_in(range)) {
        if (row.has_instruction && row.function == location_.definition) {
          last = std::max<uint64_t>(last, row.line);
        }
      }
    }
    for (const Dwarf_Die& die : Children(block)) {
      last = std::max(last, number_of(die, DW_AT_call_line).value_or(0));
      if (tag_of(die) == DW_TAG_lexical_block && depth < kDeepestDwarf) {
        last = std::max<uint64_t>(last, last_line(die, depth + 1));
      }
    }
    return static_cast<uint32_t>(last);
  }

  void enter_blocks(Dwarf_Die parent, int depth) {
    if (depth > kDeepestDwarf) return;
    for (const Dwarf_Die& block : Children(parent)) {
      if (tag_of(block) != DW_TAG_lexical_block) continue;
      const bool is_inside = location_.line <= last_line(block, depth);
      // The block's last statements may have no code of their own.
      if (!is_inside && !holds(ranges_of(block), location_.moment.address)) continue;
      size_t at = parameters_;
      for (const Dwarf_Die& owner : {origin_of(block), block}) {
        for (const Dwarf_Die& die : Children(owner)) {
          if (is_local(die)) add(origin_of(die), is_inside, at);
        }
      }
      enter_blocks(block, depth + 1);
    }
  }

  void add(Dwarf_Die source, bool is_inside, size_t& at) {
    if (line_of(source) > location_.line || !seen_.insert(source.addr).second) return;
    PlacedVariable variable = placed(source);
    const auto hidden = std::ranges::find(variables_, variable.name, &PlacedVariable::name);
    // A line starts outside the blocks of its own macros, but can be re-entered inside its `for`.
    if (line_of(source) == location_.line &&
        (hidden != variables_.end() || variable.place.empty())) {
      return;
    }
    if (hidden == variables_.end()) {
      variables_.insert(variables_.begin() + static_cast<ptrdiff_t>(at++), std::move(variable));
      return;
    }
    // If the name may mean either variable, neither value is given.
    hidden->type = variable.type;
    hidden->place = is_inside ? std::move(variable.place) : Place{};
  }

  const DebugInfo& info_;
  const CodeLocation& location_;
  Dwarf_Die copy_;
  Dwarf_Die function_;
  const LineTable& lines_;
  CompiledVariables compiled_;
  std::set<const void*> seen_;
  std::vector<PlacedVariable> variables_;
  size_t parameters_ = 0;
};

}  // namespace

std::vector<PlacedVariable> variables_at(const DebugInfo& info, const CodeLocation& location) {
  return Visibility(info, location).variables();
}

std::vector<PlacedVariable> locals_at_entry(const DebugInfo& info, Dwarf_Die function) {
  const CompiledVariables compiled = compiled_in(function);
  std::vector<PlacedVariable> locals;
  for (const Dwarf_Die& die : Children(origin_of(function))) {
    if (!is_local(die)) continue;
    locals.push_back({name_of(die), info.type_of(die),
                      static_local_place(info, entry_for(die, compiled)).value_or(Place{})});
  }
  return locals;
}

}  // namespace boardtap::symbols
