#include "linux/event_format.h"

#include <algorithm>
#include <cstring>

#include "base/parse.h"

namespace boardtap::linux {
namespace {

constexpr uint64_t kMaxExtent = 1 << 30;

// What lies between `key` and the next semicolon.
std::string_view value_of(std::string_view line, std::string_view key) {
  const size_t at = line.find(key);
  if (at == std::string_view::npos) return {};
  line.remove_prefix(at + key.size());
  return take_until(line, ';');
}

}  // namespace

std::optional<FieldLine> parse_field_line(std::string_view line) {
  if (!line.starts_with("\tfield:")) return std::nullopt;
  FieldLine field;
  const auto read = [&](std::string_view key, uint32_t& number) {
    const uint64_t value = parse_number<uint64_t>(value_of(line, key)).value_or(kMaxExtent);
    number = static_cast<uint32_t>(value);
    return value < kMaxExtent;
  };
  uint32_t is_signed = 0;
  std::string_view declaration = value_of(line, "\tfield:");
  if (!read("\toffset:", field.offset) || !read("\tsize:", field.size) ||
      !read("\tsigned:", is_signed) ||
      !std::ranges::all_of(declaration, [](char c) { return c >= ' ' && c <= '~'; })) {
    return std::nullopt;
  }
  field.is_signed = is_signed != 0;
  if (const size_t open = declaration.rfind('[');
      open != std::string_view::npos && declaration.ends_with(']')) {
    field.bound = declaration.substr(open + 1, declaration.size() - open - 2);
    declaration = declaration.substr(0, open);
  }
  const size_t name_start = declaration.find_last_of(" *") + 1;
  field.name = declaration.substr(name_start);
  declaration = declaration.substr(0, name_start);
  field.type = declaration.substr(0, declaration.find_last_not_of(' ') + 1);
  if (field.type.empty() || field.name.empty()) return std::nullopt;
  return field;
}

EventFormat EventFormat::parse(std::string_view text) {
  EventFormat format;
  for (const std::string_view line : split_lines(text)) {
    if (line.starts_with("ID:")) format.id = static_cast<uint32_t>(leading_number(line.substr(3)));
    if (const std::optional<FieldLine> field = parse_field_line(line)) {
      format.fields.push_back(
          {std::string(field->name), field->offset, field->size, field->is_signed});
    }
  }
  return format;
}

Result<Field> EventFormat::field(std::string_view name) const {
  const auto found = std::ranges::find(fields, name, &Field::name);
  if (found != fields.end()) return *found;
  return Error{"a format in tracefs lacks the field '" + std::string(name) + "'"};
}

Result<PageFormat> PageFormat::parse(std::string_view text) {
  const EventFormat format = EventFormat::parse(text);
  const Result<Field> commit = format.field("commit");
  const Result<Field> data = format.field("data");
  if (!commit || commit->offset != kPageLengthAt || !data) {
    return Error{"tracefs has a header_page of an unknown form"};
  }
  return PageFormat{*data};
}

int64_t number_at(std::string_view bytes, size_t offset, size_t size, bool is_signed) {
  size = std::min(size, sizeof(uint64_t));
  if (offset >= bytes.size() || size == 0) return 0;
  uint64_t value = 0;
  std::memcpy(&value, bytes.data() + offset, std::min(size, bytes.size() - offset));
  const size_t spare = is_signed ? 64 - 8 * size : 0;
  return static_cast<int64_t>(value << spare) >> spare;
}

std::string_view text_at(std::string_view bytes, size_t offset, size_t size) {
  const std::string_view text = bytes.substr(std::min(offset, bytes.size()), size);
  return text.substr(0, text.find('\0'));
}

}  // namespace boardtap::linux
