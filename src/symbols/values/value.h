// A typed place in the kernel, and the steps that a script can take from it.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "symbols/values/expression.h"
#include "symbols/values/type.h"

namespace boardtap::symbols {

// A run of an object's bytes.
struct Piece {
  enum class Kind : uint8_t {
    Memory,    // `expression` is its address.
    Computed,  // It is the low bytes of `expression`. The others may be garbage.
    Missing,
  };
  static constexpr uint64_t kWhole = UINT64_MAX;

  Kind kind = Kind::Missing;
  Expression expression;
  uint64_t size = kWhole;
  const char* obstacle = nullptr;  // Why Memory must not be read, as words to follow its name.
};

// Where an object's bytes are, from the lowest up.
using Place = std::vector<Piece>;

// Every step throws Unreadable if it cannot be taken.
class Value {
 public:
  // `spelling` names it in messages, as the script would: "$file".
  Value(Type type, Place place, std::string spelling);

  // A number of the caller's that is known to have `type`: what number() gave for a Value of that
  // type, kept in a script variable.
  static Value computed(Type type, Expression number, std::string spelling);
  // @cast(address, "TYPE"). It is a pointer to `type`, or `type` itself if that is a pointer,
  // and & of it is the same pointer.
  static Value cast(Type type, Expression address);

  const Type& type() const { return type_; }

  Value member(std::string_view name) const;  // ->name, of a record or through a pointer to one
  Value element(Expression index) const;      // [index], of an array or through a pointer
  Value address() const;                      // &
  Value pointee() const;                      // Of a pointer.
  Value member(const Member& member) const;   // Of a record: one that its type lists.

  // Extended to 64 bits as its type says. A pointer is unsigned, and an array is its address.
  Expression number() const;

 private:
  Value part(Type type, uint64_t bit_offset, uint32_t bit_size, std::string spelling) const;
  Expression memory_address() const;
  Value element_in_memory(Expression index, uint64_t stride, std::string spelling) const;
  Expression bits(uint64_t first, uint32_t count, bool is_signed) const;

  Type type_;
  Place place_;
  std::string spelling_;
  uint64_t bit_offset_ = 0;  // Into the place.
  uint32_t bit_size_ = 0;    // Of a bit field.
  bool is_cast_ = false;
};

}  // namespace boardtap::symbols
