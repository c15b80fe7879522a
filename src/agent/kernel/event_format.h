// The layout of an ftrace record or page, as a format file of tracefs gives it.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "base/result.h"

namespace boardtap::agent::capture {

struct Field {
  std::string name;
  uint32_t offset = 0;
  uint32_t size = 0;
  bool is_signed = false;
};

struct EventFormat {
  uint32_t id = 0;
  std::vector<Field> fields;

  static EventFormat parse(const std::string& text);
  Result<Field> field(std::string_view name) const;
};

// A little-endian number of up to 8 bytes. Bytes beyond the end count as 0.
int64_t number_at(std::string_view bytes, size_t offset, size_t size, bool is_signed = false);
// A string that ends at a NUL, after `size` bytes or with `bytes`.
std::string_view text_at(std::string_view bytes, size_t offset, size_t size);

// Where a __data_loc field says that its string is.
struct Location {
  Location(std::string_view record, size_t field)
      : offset(static_cast<size_t>(number_at(record, field, 2))),
        size(static_cast<size_t>(number_at(record, field + 2, 2))) {}

  size_t offset;
  size_t size;
};

}  // namespace boardtap::agent::capture
