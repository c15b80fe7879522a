// One field of a kernel event, and reading it from a record without ever leaving the record.
#pragma once

#include <cstdint>
#include <cstring>
#include <optional>
#include <string>
#include <string_view>

namespace boardtap::report {

struct Integer {
  uint32_t size = 4;
  bool is_signed = true;

  // `value` as this type holds it, widened again.
  int64_t wrap(int64_t value) const {
    const uint32_t unused = 64 - 8 * size;
    const uint64_t top = static_cast<uint64_t>(value) << unused;
    return is_signed ? static_cast<int64_t>(top) >> unused : static_cast<int64_t>(top >> unused);
  }
  // The one at `offset`, or 0 if `bytes` ends before it does.
  int64_t read(std::string_view bytes, size_t offset) const {
    if (offset > bytes.size() || size > bytes.size() - offset) return 0;
    int64_t value = 0;
    if (bytes.size() - offset >= sizeof value) {
      std::memcpy(&value, bytes.data() + offset, sizeof value);
    } else {
      std::memcpy(&value, bytes.data() + offset, size);
    }
    return wrap(value);
  }
};

// What C or the kernel means by "unsigned long", "u16" or "void *". Nothing for other names.
std::optional<Integer> integer_named(std::string_view type, uint32_t word_size);

struct Field {
  enum class Kind : uint8_t {
    Number,
    Numbers,
    Text,
    TextAddress,  // Points to a constant string of the kernel.
  };
  enum class Place : uint8_t {
    Fixed,
    Rest,      // From the offset to the end of the record.
    Located,   // __data_loc: the offset holds the place and the length.
    Relative,  // __rel_loc: the same, counted from the end of the field.
  };

  std::string name;
  Kind kind = Kind::Number;
  Place place = Place::Fixed;
  uint32_t offset = 0;
  uint32_t size = 4;
  Integer integer;  // The number, or each of the numbers.
  bool is_pointer = false;

  bool is_array() const { return kind == Kind::Numbers || kind == Kind::Text; }
  bool is_text() const { return kind == Kind::Text || kind == Kind::TextAddress; }
  int64_t number(std::string_view record) const { return integer.read(record, offset); }
  // As much of the field as the record holds.
  std::string_view bytes(std::string_view record) const;
  // Up to the first NUL.
  std::string_view text(std::string_view record) const {
    const std::string_view all = bytes(record);
    return all.substr(0, all.find('\0'));
  }
  // Calls `visit` with each of its numbers.
  template <class Visit>
  void each_number(std::string_view record, Visit visit) const {
    const std::string_view all = bytes(record);
    for (size_t at = 0; at + integer.size <= all.size(); at += integer.size) {
      visit(integer.read(all, at));
    }
  }
  // A fixed array may be cut short, as the kernel does to a stack trace. Nothing else may.
  bool fits(std::string_view record) const;
};

}  // namespace boardtap::report
