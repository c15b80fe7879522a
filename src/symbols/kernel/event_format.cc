#include "symbols/kernel/event_format.h"

#include <algorithm>
#include <bit>
#include <cctype>
#include <optional>

#include "base/parse.h"

namespace boardtap::symbols {
namespace {

using Kind = EventField::Kind;

constexpr size_t kMaxNameLength = 255;
constexpr uint64_t kMaxRecordSize = 8192;  // The kernel's PERF_MAX_TRACE_SIZE.
constexpr std::string_view kDynamic = "__data_loc ";

// What lies between `key` and the next semicolon.
std::string_view value_of(std::string_view line, std::string_view key) {
  const size_t at = line.find(key);
  if (at == std::string_view::npos) return {};
  line.remove_prefix(at + key.size());
  return line.substr(0, line.find(';'));
}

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

// "\tfield:char prev_comm[16];\toffset:8;\tsize:16;\tsigned:0;"
std::optional<EventField> parse_field(std::string_view line) {
  if (!line.starts_with("\tfield:")) return std::nullopt;
  std::string_view declaration = value_of(line, "\tfield:");
  const auto offset = parse_number<uint32_t>(value_of(line, "\toffset:"));
  const auto size = parse_number<uint32_t>(value_of(line, "\tsize:"));
  const auto is_signed = parse_number<uint32_t>(value_of(line, "\tsigned:"));
  if (!offset || !size || !is_signed || uint64_t{*offset} + *size > kMaxRecordSize ||
      !std::ranges::all_of(declaration, [](char c) { return c >= ' ' && c <= '~'; })) {
    return std::nullopt;
  }

  std::optional<std::string_view> bound;
  if (const size_t open = declaration.rfind('[');
      open != std::string_view::npos && declaration.ends_with(']')) {
    bound = declaration.substr(open + 1, declaration.size() - open - 2);
    declaration = declaration.substr(0, open);
  }
  const size_t name_start = declaration.find_last_of(" *") + 1;
  std::string_view type = declaration.substr(0, name_start);
  type = type.substr(0, type.find_last_not_of(' ') + 1);

  EventField field{.name = std::string(declaration.substr(name_start)),
                   .type = std::string(type),
                   .offset = *offset,
                   .size = *size,
                   .is_signed = *is_signed != 0};
  if (type.empty() || !is_plain_name(field.name)) return std::nullopt;
  classify(field, type, bound);
  if (type.starts_with(kDynamic)) field.type.erase(0, kDynamic.size());
  if (bound) field.type.append("[").append(*bound).append("]");
  return field;
}

}  // namespace

std::vector<EventField> parse_event_format(std::string_view text) {
  std::vector<EventField> fields;
  for (const std::string_view line : split_lines(text)) {
    std::optional<EventField> field = parse_field(line);
    if (field && !field->name.starts_with("common_")) fields.push_back(std::move(*field));
  }
  return fields;
}

bool is_plain_name(std::string_view name) {
  return !name.empty() && name.size() <= kMaxNameLength &&
         std::ranges::all_of(
             name, [](unsigned char c) { return std::isalnum(c) != 0 || c == '_' || c == '-'; });
}

}  // namespace boardtap::symbols
