#include "symbols/values/scope.h"

#include <fmt/core.h>

#include <algorithm>
#include <iterator>
#include <utility>

#include "arch/host/calling_convention.h"
#include "symbols/dwarf/debug_info.h"
#include "symbols/dwarf/die.h"
#include "symbols/dwarf/globals.h"
#include "symbols/dwarf/locals.h"
#include "symbols/dwarf/location.h"
#include "symbols/elf/symbol_table.h"
#include "symbols/values/unreadable.h"

namespace boardtap::symbols {
namespace {

using Kind = Type::Kind;
using Reason = Unreadable::Reason;

constexpr uint64_t kMaxFloatsInRegisters = 4;
constexpr int kDeepestFloatStruct = 4;

// The size of the one float type that all of `type` is made of, or 0.
uint64_t float_size(const Type& type, int depth = 0) {
  if (type.kind() == Kind::Float) return type.size().value_or(0);
  if (depth > kDeepestFloatStruct || !type.size()) return 0;
  if (type.kind() == Kind::Array) return float_size(type.target(), depth + 1);
  if (type.kind() != Kind::Record) return 0;
  uint64_t common = 0;
  for (const Member& member : type.members()) {
    const uint64_t size = float_size(member.type, depth + 1);
    if (size == 0 || (common != 0 && size != common)) return 0;
    common = size;
  }
  return common;
}

arch::Shape shape_of(const Type& type) {
  arch::Shape shape{.size = type.size().value_or(0),
                    .alignment = type.alignment(),
                    .is_composite = type.kind() == Kind::Record,
                    .is_by_address = type.is_passed_by_address()};
  if (shape.is_by_address) return shape;
  const uint64_t each = shape.size != 0 ? float_size(type) : 0;
  if (each != 0 && shape.size / each <= kMaxFloatsInRegisters) {
    shape.floats = static_cast<uint32_t>(shape.size / each);
  }
  return shape;
}

// On 32-bit ARM, a function with variable arguments takes its floats as if there were no FPU.
arch::Floats floats_of(const DebugInfo& info, Dwarf_Die function) {
  const auto is_ellipsis = [](Dwarf_Die die) {
    return tag_of(die) == DW_TAG_unspecified_parameters;
  };
  return find_child(origin_of(function), is_ellipsis) ? arch::Floats::Soft : info.file().floats();
}

// A template's variable parameters are gathered in a pack.
std::vector<Dwarf_Die> parameters_of(Dwarf_Die function) {
  std::vector<Dwarf_Die> found;
  for (const Dwarf_Die& child : Children(function)) {
    if (tag_of(child) == DW_TAG_GNU_formal_parameter_pack) {
      for (const Dwarf_Die& packed : Children(child)) found.push_back(packed);
    }
    // GCC describes all the variants of a constructor or destructor as one, which takes this.
    if (tag_of(child) == DW_TAG_formal_parameter && name_of(child) != "__in_chrg") {
      found.push_back(child);
    }
  }
  return found;
}

Place place_of(const arch::Passing& passing, const arch::Architecture& cpu) {
  Place place;
  for (const arch::Slot& slot : passing.slots) {
    const bool in_register = slot.kind == arch::Slot::Kind::Register;
    place.push_back({in_register ? Piece::Kind::Computed : Piece::Kind::Memory,
                     in_register ? Expression::register_word(static_cast<uint32_t>(slot.position))
                                 : plus(Expression::register_word(cpu.registers.sp), slot.position),
                     slot.size});
  }
  if (!passing.by_reference) return place;
  const Piece& pointer = place.at(0);
  return {{Piece::Kind::Memory, pointer.kind == Piece::Kind::Memory
                                    ? Expression::read(pointer.expression, cpu.word_size, false)
                                    : pointer.expression}};
}

std::optional<Dwarf_Die> parameter_named(Dwarf_Die function, std::string_view name) {
  return find_child(function, [&](Dwarf_Die child) {
    return tag_of(child) == DW_TAG_formal_parameter && name_of(child) == name;
  });
}

bool is_known(const Place& place) {
  return std::ranges::any_of(place, [](const Piece& p) { return p.kind != Piece::Kind::Missing; });
}

std::string readable_note(const std::vector<PlacedVariable>& variables) {
  std::string names;
  for (const PlacedVariable& variable : variables) {
    if (is_known(variable.place))
      names += fmt::format("{}${}", names.empty() ? "" : ", ", variable.name);
  }
  return names.empty() ? "it has no variable that can be read here" : "here you can read " + names;
}

}  // namespace

Scope::Scope(const DebugInfo& info, const void* die, LinkAddress entry, std::string symbol)
    : info_(&info), die_(die), entry_(entry), symbol_(std::move(symbol)) {}

Scope::Scope(const DebugInfo& info, const CodeLocation& location)
    : info_(&info), die_(location.copy), symbol_(location.name), location_(location) {}

std::string Scope::source() const {
  if (location_) return fmt::format("{}:{}", location_->definition.file, location_->line);
  return info_->source_of(info_->entry(die_));
}

std::string Scope::title() const {
  const std::string position = source();
  std::string text = position.empty() ? symbol_ : fmt::format("{} ({})", symbol_, position);
  if (!location_ || location_->copy == location_->compiled) return text;
  return fmt::format("{}, inlined into {}", text, name_of(info_->entry(location_->compiled)));
}

// GCC renames a function whose interface it changes. Clang does not, and only lately says so.
bool Scope::follows_convention() const {
  const Dwarf_Die function = info_->entry(die_);
  if (SymbolName(symbol_).is_clone || info_->file().has_old_abi() ||
      number_of(function, DW_AT_calling_convention) == uint64_t{DW_CC_nocall}) {
    return false;
  }
  if (has_flag(function, DW_AT_external)) return true;
  return string_of(unit_of(function), DW_AT_producer).find("clang") == std::string_view::npos;
}

std::vector<PlacedVariable> Scope::locate_parameters() const {
  // A compiled copy may list its parameters in another order, or only some of them.
  const Dwarf_Die copy = info_->entry(die_);
  const Dwarf_Die function = origin_of(copy);
  std::vector<PlacedVariable> parameters;
  std::vector<arch::Shape> shapes;
  for (const Dwarf_Die& child : parameters_of(function)) {
    parameters.push_back({name_of(child), info_->type_of(child), {}, true});
    shapes.push_back(shape_of(parameters.back().type));
  }

  const arch::Architecture& cpu = info_->cpu();
  const Type result = info_->type_of(function);
  const arch::Floats floats = floats_of(*info_, function);
  const std::vector<arch::Passing> usual =
      arch::pass_arguments(cpu, shape_of(result), shapes, floats);
  // DWARF does not say whether a struct is packed, which can move it and what follows.
  for (arch::Shape& shape : shapes) {
    if (shape.is_composite) shape.alignment = 1;
  }
  const std::vector<arch::Passing> if_packed =
      arch::pass_arguments(cpu, shape_of(result), shapes, floats);

  bool conventional = follows_convention() && (result.kind() == Kind::Void || result.size());
  for (size_t i = 0; i < parameters.size(); ++i) {
    PlacedVariable& parameter = parameters[i];
    // An array here is a vector, and only some variants of a constructor take a table of bases.
    conventional = conventional && parameter.type.size() && parameter.type.kind() != Kind::Array &&
                   parameter.name != "__vtt_parm";
    if (conventional) parameter.place = place_of(usual[i], cpu);
    // For a struct passed by reference, GCC's DWARF names a register that is only loaded later.
    if ((conventional && usual[i] == if_packed[i]) || usual[i].by_reference) continue;
    if (const std::optional<Dwarf_Die> die = parameter_named(copy, parameter.name)) {
      parameter.place = place_at_entry(*info_, copy, *die, entry_).value_or(parameter.place);
    }
  }
  std::erase_if(parameters, [](const PlacedVariable& each) { return each.name.empty(); });
  return parameters;
}

std::vector<PlacedVariable> Scope::locate() const {
  if (location_) return variables_at(*info_, *location_);
  std::vector<PlacedVariable> variables = locate_parameters();
  std::ranges::move(locals_at_entry(*info_, info_->entry(die_)), std::back_inserter(variables));
  return variables;
}

std::vector<Variable> Scope::listed(bool parameters) const {
  std::vector<Variable> variables;
  for (const PlacedVariable& each : locate()) {
    if (each.is_parameter != parameters) continue;
    variables.push_back({std::string(each.name), each.type, is_known(each.place)});
  }
  return variables;
}

std::vector<Variable> Scope::parameters() const { return listed(true); }

std::vector<Variable> Scope::locals() const { return listed(false); }

bool Scope::has_parameter(std::string_view name) const {
  return parameter_named(origin_of(info_->entry(die_)), name).has_value();
}

Value Scope::variable(std::string_view name) const {
  const std::string spelling = fmt::format("${}", name);
  const std::vector<PlacedVariable> variables = locate();
  const auto found = std::ranges::find(variables, name, &PlacedVariable::name);
  if (found == variables.end()) {
    const Dwarf_Die unit = unit_of(origin_of(info_->entry(die_)));
    if (auto value = global_seen_from(*info_, unit, name, spelling)) return *value;
    throw not_defined(fmt::format("no variable '{}' in {}", spelling, title()),
                      {readable_note(variables)});
  }
  // Reading a float gives a better reason than its having no place.
  if (is_known(found->place) || found->type.kind() == Kind::Float)
    return {found->type, found->place, spelling};

  if (!location_ && !found->is_parameter) {
    throw Unreadable(
        Reason::OptimisedOut,
        fmt::format("'{}' is a local variable of {}, and has no value at its entry or its return",
                    spelling, title()),
        {readable_note(variables), fmt::format("{}.statement(\"NAME@FILE:LINE\") can read locals",
                                               info_->file().is_program() ? "process" : "kernel")});
  }
  std::vector<std::string> notes{readable_note(variables)};
  if (location_) notes.push_back(fmt::format("@defined({}) tests whether a site has it", spelling));
  throw Unreadable(Reason::OptimisedOut,
                   fmt::format("'{}' is optimised out of {}", spelling, title()), notes);
}

std::optional<Variable> Scope::result() const {
  const Dwarf_Die function = info_->entry(die_);
  const Type type = info_->type_of(function);
  if (type.kind() == Kind::Void) return std::nullopt;
  const bool may_be_dropped =
      SymbolName(symbol_).may_drop_result ||
      number_of(function, DW_AT_calling_convention) == uint64_t{DW_CC_nocall};
  const bool in_registers =
      type.kind() != Kind::Array &&
      !arch::pass_result(info_->cpu(), shape_of(type), floats_of(*info_, function)).slots.empty();
  return Variable{"return", type, in_registers && !may_be_dropped};
}

Value Scope::return_value() const {
  const std::optional<Variable> variable = result();
  if (!variable) {
    throw not_defined(fmt::format("no '$return' in {}, which is void", title()));
  }
  const arch::Passing passing = arch::pass_result(info_->cpu(), shape_of(variable->type),
                                                  floats_of(*info_, info_->entry(die_)));
  if (variable->located) return {variable->type, place_of(passing, info_->cpu()), "$return"};
  throw Unreadable(
      Reason::OptimisedOut, fmt::format("'$return' cannot be read in {}", title()),
      {passing.slots.empty()
           ? fmt::format("a {} is not returned in general registers", variable->type.name())
           : "the compiler changed this function's interface, and may have dropped "
             "its result"});
}

}  // namespace boardtap::symbols
