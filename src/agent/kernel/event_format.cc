#include "agent/kernel/event_format.h"

#include <algorithm>
#include <cstdlib>
#include <cstring>

#include "base/parse.h"

namespace boardtap::agent::capture {
namespace {

uint32_t number_after(const std::string& line, std::string_view label) {
  const size_t at = line.find(label);
  if (at == std::string::npos) return 0;
  return static_cast<uint32_t>(std::strtoul(&line[at + label.size()], nullptr, 10));
}

}  // namespace

// A line goes "\tfield:char comm[16];\toffset:12;\tsize:16;\tsigned:0;".
EventFormat EventFormat::parse(const std::string& text) {
  EventFormat format;
  for (const std::string_view each : split_lines(text)) {
    const std::string line(each);
    if (line.starts_with("ID:")) format.id = number_after(line, "ID:");
    if (!line.starts_with("\tfield:")) continue;
    std::string name = line.substr(0, line.find(';'));
    if (name.ends_with(']')) name.erase(std::min(name.rfind('['), name.size()));
    format.fields.push_back({name.substr(name.rfind(' ') + 1), number_after(line, "\toffset:"),
                             number_after(line, "\tsize:"), number_after(line, "\tsigned:") != 0});
  }
  return format;
}

Result<Field> EventFormat::field(std::string_view name) const {
  const auto found = std::ranges::find(fields, name, &Field::name);
  if (found != fields.end()) return *found;
  return Error{"a format in tracefs lacks the field '" + std::string(name) + "'"};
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

}  // namespace boardtap::agent::capture
