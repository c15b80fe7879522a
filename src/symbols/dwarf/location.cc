#include "symbols/dwarf/location.h"

#include <algorithm>
#include <cstdlib>
#include <memory>
#include <string_view>

#include "symbols/dwarf/description.h"

namespace boardtap::symbols {
namespace {

// GCC's companion to a location list: for each entry, the views at which it starts and ends.
std::string_view views_of(const DebugInfo& info, Dwarf_Die variable) {
  Dwarf_Attribute attribute;
  Dwarf_Word offset = 0;
  Dwarf_Half version = 0;
  uint8_t type = 0;
  if (dwarf_formudata(dwarf_attr(&variable, DW_AT_GNU_locviews, &attribute), &offset) != 0 ||
      dwarf_cu_info(variable.cu, &version, &type, nullptr, nullptr, nullptr, nullptr, nullptr) !=
          0 ||
      type == DW_UT_split_compile) {
    return {};
  }
  const auto lists = info.file().section(version >= 5 ? ".debug_loclists" : ".debug_loc");
  return lists.substr(std::min<uint64_t>(offset, lists.size()));
}

// Always 0 if there are none, which leaves only the addresses to compare.
uint32_t take_view(std::string_view& views) {
  uint32_t view = 0;
  for (int shift = 0; shift < 32 && !views.empty(); shift += 7) {
    const auto byte = static_cast<uint8_t>(views.front());
    views.remove_prefix(1);
    view |= (byte & 0x7fU) << shift;
    if (byte < 0x80) break;
  }
  return view;
}

template <class Test>
std::optional<Description> listed_description(const DebugInfo& info, Dwarf_Die variable,
                                              Dwarf_Attribute* list, const Test& covers) {
  std::string_view views = views_of(info, variable);
  Dwarf_Addr base = 0;
  Dwarf_Addr start = 0;
  Dwarf_Addr end = 0;
  Dwarf_Op* operations = nullptr;
  size_t count = 0;
  for (ptrdiff_t at = 0;
       (at = dwarf_getlocations(list, at, &base, &start, &end, &operations, &count)) > 0;) {
    const Moment from{start, take_view(views)};
    const Moment until{end, take_view(views)};
    if (covers(from, until)) return Description(operations, count);
  }
  return std::nullopt;
}

std::optional<Place> constant_place(Dwarf_Die die) {
  Dwarf_Attribute attribute;
  if (dwarf_attr_integrate(&die, DW_AT_const_value, &attribute) == nullptr) return std::nullopt;
  Dwarf_Word number = 0;
  if (dwarf_formudata(&attribute, &number) == 0) {
    return Place{{Piece::Kind::Computed, Expression::constant(static_cast<int64_t>(number))}};
  }
  Dwarf_Block block;
  if (dwarf_formblock(&attribute, &block) != 0) return std::nullopt;
  const std::optional<Piece> piece = constant_piece(block);
  return piece ? std::optional(Place{*piece}) : std::nullopt;
}

// The stack pointer at the function's entry, by the registers at `address`.
std::optional<Expression> canonical_frame_address(const DebugInfo& info, uint64_t address) {
  Dwarf_Frame* found = nullptr;
  if (dwarf_cfi_addrframe(info.call_frames(), address, &found) != 0 &&
      dwarf_cfi_addrframe(info.exception_frames(), address, &found) != 0) {
    return std::nullopt;
  }
  const std::unique_ptr<Dwarf_Frame, void (*)(void*)> frame(found, std::free);
  Dwarf_Op* rule = nullptr;
  size_t count = 0;
  if (dwarf_frame_cfa(frame.get(), &rule, &count) != 0 || count != 1 || rule->atom != DW_OP_bregx ||
      rule->number > info.cpu().registers.last_general) {
    return std::nullopt;
  }
  return plus(Expression::register_word(static_cast<uint32_t>(rule->number)), rule->number2);
}

std::optional<Expression> frame_base_at(const DebugInfo& info, Dwarf_Die function, uint64_t address,
                                        bool is_entry) {
  const Dwarf_Op* base = lone_operation(function, DW_AT_frame_base);
  if (base == nullptr) return std::nullopt;
  if (base->atom == DW_OP_call_frame_cfa) {
    return is_entry ? Expression::register_word(info.cpu().registers.sp)
                    : canonical_frame_address(info, address);
  }
  // Clang names a register, which the prologue sets.
  const auto number = static_cast<uint32_t>(base->atom - DW_OP_reg0);
  if (is_entry || number > info.cpu().registers.last_general) return std::nullopt;
  return Expression::register_word(number);
}

// Such a function may push argument registers next to the arguments on the stack.
bool may_push_arguments(const DebugInfo& info, Dwarf_Die function) {
  for (const Dwarf_Die& child : Children(origin_of(function))) {
    if (tag_of(child) == DW_TAG_unspecified_parameters) return true;
    if (tag_of(child) != DW_TAG_formal_parameter) continue;
    const Type type = info.type_of(child);
    if (type.kind() == Type::Kind::Record && type.size() > info.cpu().word_size) return true;
  }
  return false;
}

// In a 32-bit ARM function with no frame pointer, GCC's location lists put what the code reaches
// through the stack pointer too low, but an argument where the caller left it. This is what to add
// to the frame base for one of their descriptions, if that is certain.
std::optional<int64_t> frame_error(const DebugInfo& info, Dwarf_Die function, Dwarf_Die variable,
                                   Description description, const Expression& base,
                                   uint64_t address) {
  constexpr int64_t kErrorOfGcc12 = 8;
  const Expression& anchor = base.op == Expression::Op::Add ? base.args[0] : base;
  if (!arch::host_traits(info.cpu()).has_frame_base_bug ||
      anchor != Expression::register_word(info.cpu().registers.sp)) {
    return 0;
  }
  const std::string_view producer = string_of(unit_of(function), DW_AT_producer);
  if (!producer.starts_with("GNU C")) return 0;
  if (may_push_arguments(info, function)) return std::nullopt;
  const Symbol* symbol = info.file().symbol_at(address);
  if (symbol != nullptr && symbol->is_thumb) return 0;

  bool has_below = false;
  bool has_above = false;
  for (const Dwarf_Op& operation : description) {
    if (operation.atom != DW_OP_fbreg) continue;
    (static_cast<int64_t>(operation.number) < 0 ? has_below : has_above) = true;
  }
  const auto is_it = [&](Dwarf_Die child) { return child.addr == variable.addr; };
  if (!has_below && tag_of(variable) == DW_TAG_formal_parameter && find_child(function, is_it))
    return 0;
  // As in "GNU C11 12.2.0 -marm".
  const bool is_gcc_12 = producer.substr(producer.find(' ', 4) + 1).starts_with("12.");
  return is_gcc_12 && !has_above ? std::optional(kErrorOfGcc12) : std::nullopt;
}

// A lone description may mean the registers as the prologue leaves them.
Frame entry_frame(const DebugInfo& info, Dwarf_Die function, bool is_listed) {
  return {.registers = info.cpu().registers.arguments,
          .has_stack_pointer = is_listed,
          .is_entry = true,
          .base = frame_base_at(info, function, 0, true)};
}

bool is_between(const SymbolTable& symbols, TextOffset address, std::string_view start,
                std::string_view end) {
  const Symbol* first = symbols.find(start);
  const Symbol* last = symbols.find(end);
  return first != nullptr && last != nullptr && first->offset <= address && address < last->offset;
}

}  // namespace

std::optional<Place> place_at_entry(const DebugInfo& info, Dwarf_Die function, Dwarf_Die parameter,
                                    LinkAddress entry) {
  Dwarf_Attribute attribute;
  if (dwarf_attr(&parameter, DW_AT_location, &attribute) == nullptr) {
    return constant_place(parameter);
  }
  if (const std::optional<Description> only = only_description(&attribute)) {
    return interpret(info, &attribute, *only, entry_frame(info, function, false));
  }
  // Of the states that a list describes at one address, the first is the state on arrival.
  const Moment arrival{info.described_entry(function, entry).value};
  const auto listed = listed_description(info, parameter, &attribute, [&](Moment from, Moment end) {
    return from == arrival || (from < arrival && arrival < end);
  });
  if (!listed) return std::nullopt;
  return interpret(info, &attribute, *listed, entry_frame(info, function, true));
}

std::optional<Place> place_at(const DebugInfo& info, Dwarf_Die function, Dwarf_Die variable,
                              Moment moment) {
  Dwarf_Attribute attribute;
  if (dwarf_attr(&variable, DW_AT_location, &attribute) == nullptr) return constant_place(variable);
  std::optional<Description> description = only_description(&attribute);
  const bool is_listed = !description;
  if (is_listed) {
    description = listed_description(info, variable, &attribute, [&](Moment from, Moment until) {
      return from <= moment && moment < until;
    });
  }
  if (!description) return std::nullopt;

  const std::vector<AddressRange> code = ranges_of(function);
  if (!code.empty() && code[0].start == moment.address) {
    return interpret(info, &attribute, *description, entry_frame(info, function, is_listed));
  }
  Frame frame{.registers = info.cpu().registers.last_general + 1, .has_stack_pointer = true};
  if (std::ranges::count(*description, DW_OP_fbreg, &Dwarf_Op::atom) > 0) {
    frame.base = frame_base_at(info, function, moment.address, false);
  }
  if (frame.base && is_listed) {
    const std::optional<int64_t> error =
        frame_error(info, function, variable, *description, *frame.base, moment.address);
    frame.base = error ? std::optional(plus(*frame.base, *error)) : std::nullopt;
  }
  return interpret(info, &attribute, *description, frame);
}

bool has_location_list(Dwarf_Die variable) {
  Dwarf_Attribute attribute;
  return dwarf_attr(&variable, DW_AT_location, &attribute) != nullptr &&
         !only_description(&attribute);
}

std::optional<Place> static_place(const DebugInfo& info, Dwarf_Die variable) {
  Dwarf_Attribute attribute;
  if (dwarf_attr(&variable, DW_AT_location, &attribute) == nullptr) return constant_place(variable);
  const std::optional<Description> description = only_description(&attribute);
  if (!description) return std::nullopt;
  if (!description->empty() && (description->back().atom == DW_OP_form_tls_address ||
                                description->back().atom == DW_OP_GNU_push_tls_address)) {
    return Place{{.obstacle = "is thread-local, and a probe cannot find a thread's copy"}};
  }
  return interpret(info, &attribute, *description, {});
}

std::optional<Place> imported_place(const ElfImage& file, std::string_view symbol, int64_t offset) {
  if (!file.is_program()) return std::nullopt;
  for (const auto& [slot, name] : file.got()) {
    if (name != symbol) continue;
    const Expression start = Expression::read(Expression::text_address(file.offset_of({slot})),
                                              file.cpu().word_size, false);
    return Place{{Piece::Kind::Memory, plus(start, offset)}};
  }
  return std::nullopt;
}

Place image_place(const ElfImage& file, TextOffset address) {
  Piece piece{Piece::Kind::Memory, Expression::text_address(address)};
  if (file.is_program()) {
    // A program that uses a library's variable may have the only copy that is ever written.
    const Symbol* owner = file.symbols().containing(address);
    if (owner == nullptr) return {piece};
    for (const Symbol& alias : file.symbols().at(owner->offset)) {
      if (!alias.is_global) continue;
      if (auto place = imported_place(file, alias.name, address.bytes - alias.offset.bytes)) {
        return *place;
      }
    }
    return {piece};
  }
  if (is_between(file.symbols(), address, "__per_cpu_start", "__per_cpu_end")) {
    piece.obstacle =
        "is a per-CPU variable: add @var(\"__per_cpu_offset\")[cpu()] to its address, and read "
        "that";
  } else if (is_between(file.symbols(), address, "__init_begin", "__init_end")) {
    piece.obstacle = "is __initdata, which the kernel frees after booting";
  }
  return {piece};
}

}  // namespace boardtap::symbols
