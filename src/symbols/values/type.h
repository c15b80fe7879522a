// A C or C++ type, of the kernel or of a program.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace boardtap::symbols {

class DebugInfo;
struct Member;

// A cheap handle, good for as long as the Kernel that it came from.
// Queries see through typedefs and qualifiers, and find the body of a struct that is only declared.
class Type {
 public:
  enum class Kind : uint8_t { Void, Integer, Float, Pointer, Array, Record, Function };

  // `die` is the address of a DWARF entry in memory, or null for void.
  Type(const DebugInfo& info, const void* die) : info_(&info), die_(die) {}

  Kind kind() const;  // Enums and _Bool are Integer. Structs and unions are Record.
  bool is_signed() const;
  bool is_character() const;  // A char of any sign, under any typedef.
  // As SystemTap spells it: "struct file*", "char const*", "size_t".
  std::string name() const;
  // Whether both are one C type, though perhaps under other typedefs or from different units.
  bool same_as(const Type& other) const;

  std::optional<uint64_t> size() const;  // None for void, functions and incomplete types.
  uint32_t alignment() const;
  // A C++ class with a destructor or a way of copying of its own, which calls pass by address.
  bool is_passed_by_address() const;

  Type pointer() const;                    // To this type.
  Type target() const;                     // What a Pointer points to, or an Array's element.
  std::optional<uint64_t> length() const;  // Of an Array, if it has a bound.
  // Of a Record, with those of its anonymous members. Throws Unreadable if it has no body anywhere.
  std::vector<Member> members() const;
  std::vector<Member> own_members() const;  // An anonymous one has an empty name.

  const DebugInfo& debug_info() const { return *info_; }

 private:
  friend struct TypeEntry;

  const DebugInfo* info_;
  const void* die_;
  uint8_t indexed_ = 0;   // Dimensions of the array `die_` that have been stepped through.
  uint8_t pointers_ = 0;  // Levels of pointer added by & and @cast, which DWARF need not have.
};

struct Member {
  std::string_view name;
  Type type;
  uint64_t bit_offset = 0;  // From the start of the record.
  uint32_t bit_size = 0;    // 0 unless it is a bit field.
};

}  // namespace boardtap::symbols
