#include "symbols/values/type.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "symbols/dwarf/debug_info.h"
#include "symbols/dwarf/die.h"
#include "symbols/values/unreadable.h"

namespace boardtap::symbols {
namespace {

using Kind = Type::Kind;

// No kernel object is larger, and it keeps offsets in bits from overflowing.
constexpr uint64_t kMaxObjectSize = uint64_t{1} << 40;
// Bounds the work on damaged DWARF whose records contain themselves.
constexpr int kMaxEntriesVisited = 100'000;

bool is_qualifier(int tag) {
  return tag == DW_TAG_const_type || tag == DW_TAG_volatile_type || tag == DW_TAG_restrict_type ||
         tag == DW_TAG_atomic_type;
}

bool is_reference(int tag) {
  return tag == DW_TAG_reference_type || tag == DW_TAG_rvalue_reference_type;
}

// A base class is a member with no name. Only a virtual one has no fixed place.
bool is_part(Dwarf_Die die) {
  if (tag_of(die) == DW_TAG_inheritance) return !has_own(die, DW_AT_virtuality);
  return tag_of(die) == DW_TAG_member && !is_declaration(die);
}

// Without its typedefs and qualifiers. None for void.
std::optional<Dwarf_Die> peel(std::optional<Dwarf_Die> die) {
  for (int depth = 0; die && depth < kDeepestDwarf; ++depth) {
    const int tag = dwarf_tag(&*die);
    if (tag != DW_TAG_typedef && !is_qualifier(tag)) return die;
    die = referred_to(*die, DW_AT_type);
  }
  return std::nullopt;
}

std::vector<std::optional<uint64_t>> dimensions_of(Dwarf_Die array) {
  std::vector<std::optional<uint64_t>> dimensions;
  for (const Dwarf_Die& child : Children(array)) {
    if (tag_of(child) != DW_TAG_subrange_type) continue;
    const auto count = number_of(child, DW_AT_count);
    const auto last = count ? std::nullopt : number_of(child, DW_AT_upper_bound);
    dimensions.push_back(last ? *last + 1 : count);
  }
  if (dimensions.empty()) dimensions.emplace_back();
  return dimensions;
}

bool is_signed_enum(Dwarf_Die die) {
  for (Dwarf_Die& enumerator : Children(die)) {
    Dwarf_Attribute value;
    Dwarf_Sword number = 0;
    if (dwarf_attr(&enumerator, DW_AT_const_value, &value) != nullptr &&
        value.form == DW_FORM_sdata && dwarf_formsdata(&value, &number) == 0 && number < 0) {
      return true;
    }
  }
  return false;
}

uint64_t byte_offset_of(Dwarf_Die member) {
  if (!has_own(member, DW_AT_data_member_location)) return 0;
  if (const auto offset = number_of(member, DW_AT_data_member_location)) return *offset;
  // DWARF 2 spells it as an expression.
  const Dwarf_Op* operation = lone_operation(member, DW_AT_data_member_location);
  if (operation != nullptr && operation->atom == DW_OP_plus_uconst) return operation->number;
  throw Failure(fmt::format("DWARF gives member '{}' no usable offset", name_of(member)));
}

uint64_t bit_offset_of(Dwarf_Die member, const Type& type, uint64_t bit_size) {
  if (const auto offset = number_of(member, DW_AT_data_bit_offset)) return *offset;
  const uint64_t start = byte_offset_of(member) * 8;
  // Before DWARF 4, it counts from the top bit of a storage unit, and can be negative.
  const std::optional<uint64_t> from_top = number_of(member, DW_AT_bit_offset);
  if (!from_top) return start;
  const uint64_t unit = number_of(member, DW_AT_byte_size).value_or(type.size().value_or(0));
  return start + unit * 8 - *from_top - bit_size;
}

// How a type is spelled after the one that it is made from.
const std::map<int, const char*> kSuffixes{
    {DW_TAG_const_type, " const"},        {DW_TAG_volatile_type, " volatile"},
    {DW_TAG_restrict_type, ""},           {DW_TAG_atomic_type, ""},
    {DW_TAG_pointer_type, "*"},           {DW_TAG_reference_type, "&"},
    {DW_TAG_rvalue_reference_type, "&&"}, {DW_TAG_subroutine_type, "()"}};

std::string keyword_of(int tag) {
  if (tag == DW_TAG_structure_type) return "struct ";
  if (tag == DW_TAG_class_type) return "class ";
  if (tag == DW_TAG_union_type) return "union ";
  return tag == DW_TAG_enumeration_type ? "enum " : "";
}

}  // namespace

// The parts of Type that speak of libdw, which its header leaves out.
struct TypeEntry {
  static std::optional<Dwarf_Die> of(const Type& type) {
    if (type.die_ == nullptr) return std::nullopt;
    return type.info_->entry(type.die_);
  }

  static std::optional<Dwarf_Die> peeled(const Type& type) { return peel(of(type)); }

  // Like peeled(), but with the body of a struct that this unit only declares. None if it has none.
  static std::optional<Dwarf_Die> defined(const Type& type) {
    const std::optional<Dwarf_Die> die = peeled(type);
    if (!die || !is_declaration(*die)) return die;
    return type.info_->find_type(tag_of(*die), type.info_->full_name(*die));
  }

  static void add_members(const Type& record, uint64_t start, int depth, int& budget,
                          std::vector<Member>& members) {
    if (depth > kDeepestDwarf || budget < 0) return;
    std::vector<Member> own = record.own_members();
    // A class's own member hides that of a base.
    if (record.info_->file().is_program()) {
      std::stable_partition(own.begin(), own.end(), [](auto& each) { return !each.name.empty(); });
    }
    for (Member& member : own) {
      --budget;
      member.bit_offset += start;
      if (!member.name.empty()) {
        members.push_back(member);
      } else if (member.type.size()) {
        add_members(member.type, member.bit_offset, depth + 1, budget, members);
      }
    }
  }

  static uint32_t alignment(Type type, int depth, int& budget) {
    for (; type.kind() == Kind::Array && depth < kDeepestDwarf; ++depth) type = type.target();
    if (type.kind() != Kind::Record) {
      return static_cast<uint32_t>(std::clamp<uint64_t>(type.size().value_or(1), 1, 16));
    }
    const std::optional<Dwarf_Die> body = defined(type);
    if (!body || depth > kDeepestDwarf) return 1;
    uint32_t most = 1;
    for (const Dwarf_Die& die : Children(*body)) {
      if (--budget < 0) break;
      if (!is_part(die)) continue;
      const Type member = type.info_->type_of(die);
      const auto stated = static_cast<uint32_t>(number_of(die, DW_AT_alignment).value_or(0));
      const uint32_t own = stated != 0 ? stated : alignment(member, depth + 1, budget);
      // DWARF does not mark a packed struct, but a member out of line gives it away.
      if (!has_own(die, DW_AT_bit_size) && byte_offset_of(die) % own != 0) return 1;
      most = std::max(most, own);
    }
    return type.size().value_or(0) % most == 0 ? most : 1;
  }

  static bool is_special_member(const Type& record, Dwarf_Die function, Dwarf_Die body) {
    if (has_own(function, DW_AT_virtuality)) return true;
    if (number_of(function, DW_AT_defaulted) == uint64_t{DW_DEFAULTED_in_class} ||
        has_flag(function, DW_AT_artificial) || has_flag(function, DW_AT_deleted)) {
      return false;
    }
    if (name_of(function).starts_with('~')) return true;
    if (name_of(function) != name_of(body).substr(0, name_of(body).find('<'))) return false;
    std::vector<Type> parameters;
    for (const Dwarf_Die& die : Children(function)) {
      if (tag_of(die) == DW_TAG_formal_parameter) parameters.push_back(record.info_->type_of(die));
    }
    const auto copied = parameters.size() == 2 ? peeled(parameters[1]) : std::nullopt;
    return copied && is_reference(tag_of(*copied)) && parameters[1].target().same_as(record);
  }

  static bool is_passed_by_address(Type type, int depth, int& budget) {
    for (; type.kind() == Kind::Array && depth < kDeepestDwarf; ++depth) type = type.target();
    const std::optional<Dwarf_Die> body =
        type.kind() == Kind::Record ? defined(type) : std::nullopt;
    if (!body || depth > kDeepestDwarf) return false;
    if (const auto stated = number_of(*body, DW_AT_calling_convention)) {
      return *stated == DW_CC_pass_by_reference;
    }
    for (const Dwarf_Die& die : Children(*body)) {
      if (--budget < 0) break;
      if (tag_of(die) == DW_TAG_subprogram ? is_special_member(type, die, *body)
          : is_part(die) ? is_passed_by_address(type.info_->type_of(die), depth + 1, budget)
                         : tag_of(die) == DW_TAG_inheritance) {
        return true;
      }
    }
    return false;
  }

  // With `bare`, as if it had no typedefs or qualifiers.
  static std::string spell(const Type& type, bool bare, int& budget) {
    if (--budget < 0) return "...";
    const auto spell_of = [&](const Type& other) { return spell(other, bare, budget); };
    if (type.pointers_ > 0) return spell_of(type.target()) + "*";
    const std::optional<Dwarf_Die> die = bare ? peeled(type) : of(type);
    if (!die) return "void";

    const Type inner = type.info_->type_of(*die);
    const int tag = tag_of(*die);
    if (kSuffixes.contains(tag)) return spell_of(inner) + kSuffixes.at(tag);
    if (tag == DW_TAG_array_type) {
      std::string text = spell_of(inner);
      const auto dimensions = dimensions_of(*die);
      for (size_t i = type.indexed_; i < dimensions.size(); ++i) {
        const std::optional<uint64_t> bound = dimensions[i];
        text += bound ? fmt::format("[{}]", *bound) : "[]";
      }
      return text;
    }
    if (!name_of(*die).empty()) return keyword_of(tag) + std::string(type.info_->full_name(*die));
    if (!bare) return keyword_of(tag) + "{...}";
    return fmt::format("{}{{line {}, size {}}}", keyword_of(tag),
                       number_of(*die, DW_AT_decl_line).value_or(0), type.size().value_or(0));
  }
};

Kind Type::kind() const {
  if (pointers_ > 0) return Kind::Pointer;
  const std::optional<Dwarf_Die> die = TypeEntry::peeled(*this);
  const int tag = die ? tag_of(*die) : 0;
  if (is_record(tag)) return Kind::Record;
  if (tag == DW_TAG_pointer_type || is_reference(tag)) return Kind::Pointer;
  if (tag == DW_TAG_array_type) return Kind::Array;
  if (tag == DW_TAG_subroutine_type) return Kind::Function;
  if (tag == DW_TAG_enumeration_type) return Kind::Integer;
  if (!die || tag != DW_TAG_base_type) return Kind::Void;
  const uint64_t encoding = number_of(*die, DW_AT_encoding).value_or(0);
  return encoding == DW_ATE_float || encoding == DW_ATE_complex_float ? Kind::Float : Kind::Integer;
}

bool Type::is_signed() const {
  std::optional<Dwarf_Die> die = TypeEntry::peeled(*this);
  if (!die || kind() != Kind::Integer) return false;
  if (tag_of(*die) == DW_TAG_enumeration_type) {
    const std::optional<Dwarf_Die> underlying = peel(referred_to(*die, DW_AT_type));
    if (!underlying) return is_signed_enum(*die);
    die = underlying;
  }
  const uint64_t encoding = number_of(*die, DW_AT_encoding).value_or(0);
  return encoding == DW_ATE_signed || encoding == DW_ATE_signed_char;
}

bool Type::is_character() const {
  const std::optional<Dwarf_Die> die = TypeEntry::peeled(*this);
  if (!die || pointers_ > 0 || tag_of(*die) != DW_TAG_base_type) return false;
  const uint64_t encoding = number_of(*die, DW_AT_encoding).value_or(0);
  return encoding == DW_ATE_signed_char || encoding == DW_ATE_unsigned_char;
}

std::string Type::name() const {
  int budget = kDeepestDwarf;
  return TypeEntry::spell(*this, false, budget);
}

bool Type::same_as(const Type& other) const {
  int budget = 2 * kDeepestDwarf;
  const std::string own = TypeEntry::spell(*this, true, budget);
  return own == TypeEntry::spell(other, true, budget);
}

std::optional<uint64_t> Type::size() const {
  uint64_t count = 1;
  Type element = *this;
  for (int depth = 0; element.kind() == Kind::Array; ++depth) {
    const std::optional<uint64_t> bound = element.length();
    if (!bound || depth > kDeepestDwarf || __builtin_mul_overflow(count, *bound, &count)) return {};
    element = element.target();
  }
  std::optional<uint64_t> each = info_->cpu().word_size;
  if (element.kind() != Kind::Pointer) {
    const std::optional<Dwarf_Die> die = TypeEntry::defined(element);
    each = die ? number_of(*die, DW_AT_byte_size) : std::nullopt;
  }
  if (!each || __builtin_mul_overflow(count, *each, &count) || count > kMaxObjectSize) return {};
  return count;
}

uint32_t Type::alignment() const {
  int budget = kMaxEntriesVisited;
  return TypeEntry::alignment(*this, 0, budget);
}

bool Type::is_passed_by_address() const {
  int budget = kMaxEntriesVisited;
  return info_->file().is_program() && TypeEntry::is_passed_by_address(*this, 0, budget);
}

Type Type::pointer() const {
  Type result = *this;
  ++result.pointers_;
  return result;
}

Type Type::target() const {
  Type result = *this;
  if (pointers_ > 0) {
    --result.pointers_;
    return result;
  }
  const std::optional<Dwarf_Die> die = TypeEntry::peeled(*this);
  if (!die) return result;
  if (tag_of(*die) != DW_TAG_array_type || indexed_ + 1U >= dimensions_of(*die).size()) {
    return info_->type_of(*die);
  }
  result.die_ = die->addr;
  ++result.indexed_;
  return result;
}

std::optional<uint64_t> Type::length() const {
  const std::optional<Dwarf_Die> die = TypeEntry::peeled(*this);
  if (!die || kind() != Kind::Array) return std::nullopt;
  return dimensions_of(*die).at(indexed_);
}

std::vector<Member> Type::own_members() const {
  const std::optional<Dwarf_Die> body = TypeEntry::defined(*this);
  if (!body && info_->file().is_program()) {
    throw not_defined(fmt::format("{} is declared, but {} has no definition of it", name(),
                                  info_->file().title("")),
                      {R"(if a library defines it, write @cast(POINTER, "TYPE", "LIBRARY"))"});
  }
  if (!body) {
    throw not_defined(
        fmt::format("{} is declared, but the vmlinux has no definition of it", name()),
        {"it may be defined only in a module, or the kernel may be built with "
         "CONFIG_DEBUG_INFO_REDUCED"});
  }
  std::vector<Member> members;
  for (const Dwarf_Die& die : Children(*body)) {
    if (!is_part(die)) continue;
    Member member{name_of(die), info_->type_of(die)};
    member.bit_size = static_cast<uint32_t>(number_of(die, DW_AT_bit_size).value_or(0));
    member.bit_offset = bit_offset_of(die, member.type, member.bit_size);
    if (!member.name.empty() || member.type.kind() == Kind::Record) members.push_back(member);
  }
  return members;
}

std::vector<Member> Type::members() const {
  std::vector<Member> members;
  int budget = kMaxEntriesVisited;
  TypeEntry::add_members(*this, 0, 0, budget, members);
  return members;
}

}  // namespace boardtap::symbols
