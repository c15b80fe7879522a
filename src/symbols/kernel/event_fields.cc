#include "symbols/kernel/event_fields.h"

#include <algorithm>
#include <bit>
#include <cctype>
#include <optional>

#include "base/parse.h"
#include "linux/event_format.h"

namespace boardtap::symbols {
namespace {

using Kind = EventField::Kind;

constexpr size_t kMaxNameLength = 255;
constexpr uint64_t kMaxRecordSize = 8192;  // The kernel's PERF_MAX_TRACE_SIZE.
constexpr std::string_view kDynamic = "__data_loc ";

bool is_number_size(uint32_t size) { return size <= 8 && std::has_single_bit(size); }

bool is_record(std::string_view type) {
  return (type.starts_with("struct ") || type.starts_with("union ")) && !type.ends_with('*');
}

// `bound` is what stands between an array's brackets, which may be a C expression.
void classify(EventField& field, std::string_view type, std::optional<std::string_view> bound) {
  if (type.starts_with("const ")) type.remove_prefix(6);
  if (type.starts_with("__rel_loc ") || is_record(type)) return;
  if (type.starts_with(kDynamic)) {
    if (type.substr(kDynamic.size()) == "char[]" && field.size == 4) field.kind = Kind::DynamicText;
  } else if (!bound) {
    if (is_number_size(field.size)) field.kind = Kind::Number;
  } else if (type == "char") {
    if (field.size > 0) field.kind = Kind::Text;
  } else {
    const bool is_bytes = type == "u8" || type == "__u8" || type == "unsigned char";
    field.count = is_bytes ? field.size : parse_number<uint32_t>(*bound).value_or(0);
    if (field.count > 0 && field.size % field.count == 0 &&
        is_number_size(field.size / field.count)) {
      field.kind = Kind::Numbers;
    }
  }
}

}  // namespace

std::vector<EventField> parse_event_format(std::string_view text) {
  std::vector<EventField> fields;
  for (const std::string_view line : split_lines(text)) {
    const std::optional<linux::FieldLine> parsed = linux::parse_field_line(line);
    if (!parsed || parsed->name.starts_with("common_")) continue;
    const auto& [type, name, bound, offset, size, is_signed] = *parsed;
    if (uint64_t{offset} + size > kMaxRecordSize || !is_plain_name(name)) continue;
    EventField field{std::string(name), std::string(type), Kind::Other, offset, size, 1, is_signed};
    classify(field, type, bound);
    if (type.starts_with(kDynamic)) field.type.erase(0, kDynamic.size());
    if (bound) field.type.append("[").append(*bound).append("]");
    fields.push_back(std::move(field));
  }
  return fields;
}

bool is_plain_name(std::string_view name) {
  return !name.empty() && name.size() <= kMaxNameLength &&
         std::ranges::all_of(
             name, [](unsigned char c) { return std::isalnum(c) != 0 || c == '_' || c == '-'; });
}

}  // namespace boardtap::symbols
