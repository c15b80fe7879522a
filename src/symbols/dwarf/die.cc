#include "symbols/dwarf/die.h"

#include <algorithm>

#include "arch/cpu.h"

namespace boardtap::symbols {

std::string_view name_of(Dwarf_Die die) {
  const char* name = dwarf_diename(&die);
  return name != nullptr ? name : "";
}

std::string_view string_of(Dwarf_Die die, unsigned attribute) {
  Dwarf_Attribute value;
  const char* text = dwarf_formstring(dwarf_attr_integrate(&die, attribute, &value));
  return text != nullptr ? text : "";
}

std::optional<uint64_t> number_of(Dwarf_Die die, unsigned attribute) {
  Dwarf_Attribute value;
  Dwarf_Word number = 0;
  if (dwarf_formudata(dwarf_attr_integrate(&die, attribute, &value), &number) != 0) return {};
  return number;
}

std::optional<Dwarf_Die> referred_to(Dwarf_Die die, unsigned attribute) {
  Dwarf_Attribute value;
  Dwarf_Die target;
  if (dwarf_formref_die(dwarf_attr_integrate(&die, attribute, &value), &target) == nullptr) {
    return std::nullopt;
  }
  return target;
}

bool has_flag(Dwarf_Die die, unsigned attribute) {
  Dwarf_Attribute value;
  bool flag = false;
  return dwarf_formflag(dwarf_attr_integrate(&die, attribute, &value), &flag) == 0 && flag;
}

uint32_t line_of(Dwarf_Die die) {
  return static_cast<uint32_t>(number_of(die, DW_AT_decl_line).value_or(0));
}

const Dwarf_Op* lone_operation(Dwarf_Die die, unsigned attribute) {
  Dwarf_Attribute value;
  Dwarf_Op* operations = nullptr;
  size_t count = 0;
  const int result = dwarf_getlocation(dwarf_attr(&die, attribute, &value), &operations, &count);
  return result == 0 && count == 1 ? operations : nullptr;
}

std::vector<AddressRange> ranges_of(Dwarf_Die die) {
  std::vector<AddressRange> ranges;
  Dwarf_Addr base = 0;
  Dwarf_Addr start = 0;
  Dwarf_Addr end = 0;
  for (ptrdiff_t at = 0; (at = dwarf_ranges(&die, at, &base, &start, &end)) > 0;) {
    if (start < end) ranges.push_back({arch::code_address(start), arch::code_address(end)});
  }
  return ranges;
}

bool holds(const std::vector<AddressRange>& ranges, uint64_t address) {
  return std::ranges::any_of(ranges, [&](AddressRange range) { return range.holds(address); });
}

std::optional<Dwarf_Die> holder(const std::vector<CodeRange>& sorted, uint64_t address) {
  const auto next = std::ranges::upper_bound(sorted, address, {}, &CodeRange::start);
  if (next == sorted.begin() || !std::prev(next)->holds(address)) return std::nullopt;
  return std::prev(next)->die;
}

std::optional<std::pair<Dwarf_Die, uint64_t>> file_number(Dwarf_Die die, unsigned attribute) {
  Dwarf_Attribute value;
  Dwarf_Word index = 0;
  Dwarf_Die unit;
  if (dwarf_formudata(dwarf_attr_integrate(&die, attribute, &value), &index) != 0 ||
      !dwarf_cu_die(value.cu, &unit, nullptr, nullptr, nullptr, nullptr, nullptr, nullptr)) {
    return std::nullopt;
  }
  return std::pair(unit, index);
}

Dwarf_Die origin_of(Dwarf_Die die) {
  for (int depth = 0; depth < kDeepestDwarf; ++depth) {
    const std::optional<Dwarf_Die> origin = referred_to(die, DW_AT_abstract_origin);
    if (!origin) break;
    die = *origin;
  }
  return die;
}

Dwarf_Die unit_of(Dwarf_Die die) {
  Dwarf_Die unit;
  return dwarf_diecu(&die, &unit, nullptr, nullptr) != nullptr ? unit : die;
}

void Children::Iterator::operator++() {
  const void* previous = die_.addr;
  done_ = dwarf_siblingof(&die_, &die_) != 0 || die_.addr <= previous;
}

}  // namespace boardtap::symbols
