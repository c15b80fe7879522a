// The layout of an ftrace record or page, as a format file of tracefs gives it.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/result.h"
#include "linux/trace_page.h"

namespace boardtap::linux {

// "\tfield:char comm[16];\toffset:12;\tsize:16;\tsigned:0;". It points into the line.
struct FieldLine {
  std::string_view type;
  std::string_view name;
  std::optional<std::string_view> bound;  // Of an array. It may be a C expression.
  uint32_t offset = 0;
  uint32_t size = 0;
  bool is_signed = false;
};
// None for any other line, and for one that makes no sense.
std::optional<FieldLine> parse_field_line(std::string_view line);

struct Field {
  std::string name;
  uint32_t offset = 0;
  uint32_t size = 0;
  bool is_signed = false;
};

struct EventFormat {
  uint32_t id = 0;
  std::vector<Field> fields;

  static EventFormat parse(std::string_view text);
  Result<Field> field(std::string_view name) const;
};

struct PageFormat {
  Field data;

  // From events/header_page.
  static Result<PageFormat> parse(std::string_view text);
  uint32_t size() const { return data.offset + data.size; }
  uint32_t word_size() const { return data.offset - kPageLengthAt; }
};

// A little-endian number of up to 8 bytes. Bytes beyond the end count as 0.
int64_t number_at(std::string_view bytes, size_t offset, size_t size, bool is_signed = false);
// A string that ends at a NUL, after `size` bytes or with `bytes`.
std::string_view text_at(std::string_view bytes, size_t offset, size_t size);

// Where a __data_loc field says that its string is.
struct DataLoc {
  DataLoc(std::string_view record, size_t field)
      : offset(static_cast<size_t>(number_at(record, field, 2))),
        size(static_cast<size_t>(number_at(record, field + 2, 2))) {}

  size_t offset;
  size_t size;
};

struct TraceRecord {
  uint64_t time = 0;
  std::string_view bytes;

  // Every record starts with these.
  uint32_t event() const { return static_cast<uint32_t>(number_at(bytes, 0, 2)); }
  uint32_t thread() const { return static_cast<uint32_t>(number_at(bytes, 4, 4)); }

  uint32_t low_word(const Field& field) const {
    return static_cast<uint32_t>(number_at(bytes, field.offset, field.size));
  }
  std::string_view text(const Field& field) const {
    return text_at(bytes, field.offset, field.size);
  }
};

}  // namespace boardtap::linux
