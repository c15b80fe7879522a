#include "symbols/user/markers.h"

#include <algorithm>
#include <bit>
#include <cerrno>
#include <cstdlib>

#include "base/parse.h"
#include "linux/elf_file.h"
#include "linux/event_format.h"

namespace boardtap::symbols {
namespace {

using Op = Expression::Op;

constexpr uint32_t kMarkerNote = 3;

std::vector<std::string> split_arguments(std::string_view text) {
  std::vector<std::string> arguments;
  bool is_inside = false;
  for (size_t at = 0; at < text.size(); ++at) {
    const char c = text[at];
    is_inside = c == '[' || (is_inside && c != ']');
    if (c == ' ' && !is_inside) continue;
    if (arguments.empty() || (text[at - 1] == ' ' && c != ']' && (!is_inside || c == '['))) {
      arguments.emplace_back();
    }
    arguments.back() += c;
  }
  return arguments;
}

std::optional<int64_t> number_in(std::string text) {
  if (text.starts_with('#')) text.erase(0, 1);
  char* end = nullptr;
  errno = 0;
  const auto number = static_cast<int64_t>(std::strtoull(text.c_str(), &end, 0));
  return !text.empty() && *end == '\0' && errno == 0 ? std::optional(number) : std::nullopt;
}

// "x0", "x0, 8", "r0, #-8", "x0, x1, lsl 2" or "x0, w1, sxtw 2"
std::optional<Expression> address_in(std::string_view text, const arch::HostTraits& cpu) {
  std::vector<std::string> words;
  for (const std::string_view word : split_words(text, ", ")) words.emplace_back(word);
  const auto base = words.empty() ? std::nullopt : cpu.register_named(words[0]);
  if (!base || words.size() > 4) return std::nullopt;
  Expression start = Expression::register_word(*base);
  if (words.size() == 1) return start;
  if (const std::optional<int64_t> offset = number_in(words[1]); offset && words.size() == 2) {
    return plus(std::move(start), *offset);
  }
  const std::optional<uint32_t> number = cpu.register_named(words[1]);
  const std::string how = words.size() > 2 ? words[2] : "lsl";
  const std::optional<int64_t> shift = words.size() > 3 ? number_in(words[3]) : 0;
  const bool is_narrow = how == "sxtw" || how == "uxtw";
  if (!number || !shift || (!is_narrow && how != "lsl" && how != "asl")) return std::nullopt;
  Expression index = Expression::register_word(*number);
  if (is_narrow) index = extract_bits(std::move(index), 0, 32, how == "sxtw");
  return Expression::binary(Op::Add, std::move(start),
                            Expression::binary(Op::ShiftLeft, std::move(index), *shift));
}

}  // namespace

std::vector<Marker> markers_in(const ElfImage& file) {
  const size_t word = file.cpu().word_size;
  const std::optional<AddressRange> base = file.code().section_range(".stapsdt.base");
  std::vector<Marker> markers;
  std::string_view notes = file.code().section(".note.stapsdt");
  while (const std::optional<linux::ElfNote> note = linux::take_note(notes)) {
    std::string_view body = note->body;
    if (!note->owner.starts_with("stapsdt") || note->type != kMarkerNote || body.size() < 3 * word)
      continue;
    uint64_t addresses[3] = {};
    for (uint64_t& address : addresses) {
      address = linux::number_at(body, 0, word);
      body.remove_prefix(word);
    }
    // The linker leaves 0 for what it has discarded, and prelink moves all but the notes.
    if (addresses[0] == 0) continue;
    const uint64_t moved = base ? base->start - addresses[1] : 0;
    Marker marker{.address = {arch::code_address(addresses[0] + moved)},
                  .semaphore = {addresses[2] != 0 ? addresses[2] + moved : 0}};
    marker.provider = take_until(body, '\0');
    marker.name = take_until(body, '\0');
    marker.arguments = split_arguments(take_until(body, '\0'));
    markers.push_back(std::move(marker));
  }
  return markers;
}

std::optional<Expression> marker_argument(std::string_view text, const arch::Architecture& cpu) {
  std::optional<int64_t> size = -int64_t{cpu.word_size};
  if (const size_t at = text.find('@'); at != std::string_view::npos) {
    size = number_in(std::string(text.substr(0, at)));
    text.remove_prefix(at + 1);
  }
  if (!size || *size < -8 || *size > 8) return std::nullopt;
  const bool is_signed = *size < 0;
  const auto bytes = static_cast<uint32_t>(std::abs(*size));
  if (!std::has_single_bit(bytes)) return std::nullopt;

  const arch::HostTraits& host = arch::host_traits(cpu);
  if (text.starts_with('[') && text.ends_with(']')) {
    std::optional<Expression> address = address_in(text.substr(1, text.size() - 2), host);
    if (!address) return std::nullopt;
    return Expression::read(std::move(*address), bytes, is_signed);
  }
  if (std::ranges::count(host.zero_registers, text) > 0) return Expression::constant(0);
  if (const std::optional<int64_t> constant = number_in(std::string(text))) {
    return extract_bits(Expression::constant(*constant), 0, bytes * 8, is_signed);
  }
  const std::optional<uint32_t> number = host.register_named(text);
  if (!number) return std::nullopt;
  Expression value = Expression::register_word(*number);
  if (bytes > cpu.word_size) {
    return Expression::binary(
        Op::BitOr, std::move(value),
        Expression::binary(Op::ShiftLeft, Expression::register_word(*number + 1), 32));
  }
  if (bytes == cpu.word_size && !is_signed) return value;
  return extract_bits(std::move(value), 0, bytes * 8, is_signed);
}

}  // namespace boardtap::symbols
