#include "report/format/field.h"

#include <algorithm>
#include <utility>

#include "base/parse.h"

namespace boardtap::report {
namespace {

constexpr uint32_t kWord = 0;
constexpr std::pair<std::string_view, Integer> kTypedefs[] = {
    {"u8", {1, false}},           {"s8", {1, true}},          {"u16", {2, false}},
    {"s16", {2, true}},           {"u32", {4, false}},        {"s32", {4, true}},
    {"u64", {8, false}},          {"s64", {8, true}},         {"uint8_t", {1, false}},
    {"int8_t", {1, true}},        {"uint16_t", {2, false}},   {"int16_t", {2, true}},
    {"uint32_t", {4, false}},     {"int32_t", {4, true}},     {"uint64_t", {8, false}},
    {"int64_t", {8, true}},       {"size_t", {kWord, false}}, {"ssize_t", {kWord, true}},
    {"pid_t", {4, true}},         {"dev_t", {4, false}},      {"gfp_t", {4, false}},
    {"loff_t", {8, true}},        {"uint", {4, false}},       {"ulong", {kWord, false}},
    {"uintptr_t", {kWord, false}}};

// Where a __data_loc or a __rel_loc says that its data is, and how long.
std::pair<size_t, size_t> located(const Field& field, std::string_view record) {
  const auto where = static_cast<size_t>(Integer{4, false}.read(record, field.offset));
  const size_t base = field.place == Field::Place::Relative ? size_t{field.offset} + field.size : 0;
  return {base + (where & 0xffff), where >> 16};
}

}  // namespace

std::optional<Integer> integer_named(std::string_view type, uint32_t word_size) {
  if (type.find('*') != std::string_view::npos) return Integer{word_size, false};
  Integer integer;
  int longs = 0;
  bool named = false;
  while (!type.empty()) {
    std::string_view word = take_until(type, ' ');
    if (word.starts_with("__")) word.remove_prefix(2);
    if (word.empty() || word == "const" || word == "data_loc" || word == "rel_loc") continue;
    for (const auto& [name, meaning] : kTypedefs) {
      if (name == word) {
        return Integer{meaning.size == kWord ? word_size : meaning.size, meaning.is_signed};
      }
    }
    if (word == "unsigned") {
      integer.is_signed = false;
    } else if (word == "char") {
      integer = {1, named && integer.is_signed};  // A plain char is unsigned on ARM.
    } else if (word == "short") {
      integer.size = 2;
    } else if (word == "long") {
      integer.size = ++longs == 1 ? word_size : 8;
    } else if (word != "int" && word != "signed") {
      return std::nullopt;
    }
    named = true;
  }
  return named ? std::optional(integer) : std::nullopt;
}

std::string_view Field::bytes(std::string_view record) const {
  std::pair<size_t, size_t> span{offset, size};
  if (place == Place::Rest) {
    span.second = record.size();
  } else if (place != Place::Fixed) {
    span = located(*this, record);
  }
  return record.substr(std::min(span.first, record.size()), span.second);
}

bool Field::fits(std::string_view record) const {
  if (is_array() && (place == Place::Fixed || place == Place::Rest)) return offset <= record.size();
  if (size_t{offset} + size > record.size()) return false;
  if (place == Place::Fixed) return true;
  const auto [start, length] = located(*this, record);
  return length == 0 || start + length <= record.size();
}

}  // namespace boardtap::report
