// Small conveniences over libdw's entries. Damaged DWARF reads as missing attributes.
#pragma once

#include <dwarf.h>
#include <elfutils/libdw.h>

#include <cstdint>
#include <optional>
#include <string_view>
#include <utility>
#include <vector>

#include "symbols/elf/address.h"

namespace boardtap::symbols {

// Bounds every walk that a loop in damaged DWARF could make endless.
inline constexpr int kDeepestDwarf = 64;

inline int tag_of(Dwarf_Die die) { return dwarf_tag(&die); }
inline bool is_record(int tag) {
  return tag == DW_TAG_structure_type || tag == DW_TAG_union_type || tag == DW_TAG_class_type;
}

// Attributes are also sought in an entry's abstract origin and in its declaration.
std::string_view name_of(Dwarf_Die die);
std::string_view string_of(Dwarf_Die die, unsigned attribute);  // Empty if it has none.
std::optional<uint64_t> number_of(Dwarf_Die die, unsigned attribute);
std::optional<Dwarf_Die> referred_to(Dwarf_Die die, unsigned attribute);
bool has_flag(Dwarf_Die die, unsigned attribute);
uint32_t line_of(Dwarf_Die die);  // Where it is declared, or 0.

// These look at the entry alone.
inline bool has_own(Dwarf_Die die, unsigned attribute) { return dwarf_hasattr(&die, attribute); }
inline bool is_declaration(Dwarf_Die die) { return has_own(die, DW_AT_declaration); }
const Dwarf_Op* lone_operation(Dwarf_Die die, unsigned attribute);  // Null unless it has just one.

// Of its code. A function's first range starts at its entry.
std::vector<AddressRange> ranges_of(Dwarf_Die die);
bool holds(const std::vector<AddressRange>& ranges, uint64_t address);

struct CodeRange : AddressRange {
  Dwarf_Die die;
};
std::optional<Dwarf_Die> holder(const std::vector<CodeRange>& sorted, uint64_t address);

// The unit that has an attribute such as DW_AT_decl_file, which may not be the entry's own, and
// the number of the file there.
std::optional<std::pair<Dwarf_Die, uint64_t>> file_number(Dwarf_Die die, unsigned attribute);

// The entry that describes the source of a compiled copy. For any other, the entry itself.
Dwarf_Die origin_of(Dwarf_Die die);
Dwarf_Die unit_of(Dwarf_Die die);

// for (Dwarf_Die child : Children(parent))
class Children {
 public:
  class Iterator {
   public:
    explicit Iterator(Dwarf_Die parent) : done_(dwarf_child(&parent, &die_) != 0) {}
    Dwarf_Die& operator*() { return die_; }
    void operator++();
    bool operator==(std::nullptr_t) const { return done_; }

   private:
    Dwarf_Die die_{};
    bool done_;
  };

  explicit Children(Dwarf_Die parent) : parent_(parent) {}
  Iterator begin() const { return Iterator(parent_); }
  std::nullptr_t end() const { return nullptr; }

 private:
  Dwarf_Die parent_;
};

template <class Test>
std::optional<Dwarf_Die> find_child(Dwarf_Die parent, const Test& is_wanted) {
  for (const Dwarf_Die& child : Children(parent)) {
    if (is_wanted(child)) return child;
  }
  return std::nullopt;
}

}  // namespace boardtap::symbols
