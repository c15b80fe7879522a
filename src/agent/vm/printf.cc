#include "agent/vm/printf.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <iterator>
#include <optional>
#include <string_view>
#include <utility>

#include "agent/vm/arithmetic.h"
#include "agent/vm/text.h"
#include "wire/runtime/call_text.h"

namespace boardtap::agent {
namespace {

using namespace std::string_view_literals;
using wire::FormatPiece;
using Kind = FormatPiece::Kind;

constexpr size_t kMaxDigits = 22;  // For 64 bits in octal.

// A conversion's sizes, once any `*` has taken its argument.
struct Layout {
  size_t width = 0;
  std::optional<size_t> precision;
  bool left = false;
};

size_t bounded(int64_t size) {
  return static_cast<size_t>(std::min<uint64_t>(magnitude(size), wire::kMaxFieldWidth));
}

Layout take_layout(const FormatPiece& piece, const Value*& arguments) {
  const auto take = [&](int32_t size) {
    return size == FormatPiece::kFromArgument ? (arguments++)->number : size;
  };
  const int64_t width = piece.width == FormatPiece::kAbsent ? 0 : take(piece.width);
  const int64_t precision = take(piece.precision);
  Layout layout{.width = bounded(width), .left = piece.left || width < 0};
  if (precision >= 0) layout.precision = bounded(precision);
  return layout;
}

void add_padded(std::string& out, std::string_view field, const Layout& layout) {
  const size_t padding = layout.width - std::min(layout.width, field.size());
  if (padding != 0 && !layout.left) out.append(padding, ' ');
  out.append(field);
  if (padding != 0 && layout.left) out.append(padding, ' ');
}

// Unlike C, SystemTap gives 0 its prefix too: 0x0.
std::string_view prefix_of(const FormatPiece& piece, int64_t number) {
  if (piece.kind == Kind::Signed) {
    if (number < 0) return "-";
    if (piece.plus) return "+";
    return piece.space ? " "sv : ""sv;
  }
  if (!piece.alternate || piece.kind == Kind::Unsigned) return "";
  if (piece.kind == Kind::Octal) return "0";
  return piece.kind == Kind::Hex ? "0x"sv : "0X"sv;
}

// Writes backwards from `end`, at least `least` digits, and gives the first. It multiplies, since
// many ARM cores cannot divide.
char* write_decimal(uint32_t number, char* end, int least) {
  for (; number != 0 || least > 0; least--) {
    const auto tenth = static_cast<uint32_t>(uint64_t{number} * 0xcccccccd >> 35);
    *--end = static_cast<char>('0' + number - 10 * tenth);
    number = tenth;
  }
  return end;
}

// Likewise, with none for 0.
char* write_digits(Kind kind, int64_t number, char* end) {
  uint64_t rest = kind == Kind::Signed ? magnitude(number) : bits(number);
  if (kind == Kind::Signed || kind == Kind::Unsigned) {
    constexpr uint32_t kBillion = 1'000'000'000;
    for (; rest > UINT32_MAX; rest /= kBillion) {
      end = write_decimal(static_cast<uint32_t>(rest % kBillion), end, 9);
    }
    return write_decimal(static_cast<uint32_t>(rest), end, 0);
  }
  const char* alphabet = kind == Kind::UpperHex ? "0123456789ABCDEF" : "0123456789abcdef";
  const int width = kind == Kind::Octal ? 3 : 4;
  for (; rest != 0; rest >>= width) *--end = alphabet[rest & ((1U << width) - 1)];
  return end;
}

void add_number(std::string& out, const FormatPiece& piece, const Layout& layout, int64_t number) {
  char room[kMaxDigits];
  const char* digits = write_digits(piece.kind, number, std::end(room));
  const auto count = static_cast<size_t>(std::end(room) - digits);
  const std::string_view prefix = prefix_of(piece, number);
  size_t size = prefix.size() + std::max(count, layout.precision.value_or(1));
  if (piece.zero && !layout.left) size = std::max(size, layout.width);
  const size_t padding = layout.width - std::min(layout.width, size);
  if (padding != 0 && !layout.left) out.append(padding, ' ');
  if (size != count) out.append(prefix).append(size - prefix.size() - count, '0');
  out.append(digits, count);
  if (padding != 0 && layout.left) out.append(padding, ' ');
}

// Every board is little-endian.
void add_binary(std::string& out, size_t size, int64_t number) {
  if (size != 1 && size != 2 && size != 4) size = 8;
  for (size_t i = 0; i < size; ++i) out += static_cast<char>(bits(number) >> 8 * i);
}

void add_memory(std::string& out, Kind kind, size_t size, int64_t number) {
  for (size_t i = 0; i < std::min(size, sizeof number); ++i) {
    const auto byte = static_cast<uint8_t>(bits(number) >> 8 * i);
    if (kind == Kind::Memory) {
      out += static_cast<char>(byte);
    } else {
      add_number(out, {.kind = Kind::Hex}, {.precision = 2}, byte);
    }
  }
}

void add_conversion(std::string& out, const FormatPiece& piece, const Value*& arguments) {
  const Layout layout = take_layout(piece, arguments);
  const Value& value = *arguments++;
  if (piece.kind == Kind::String) {
    const std::string_view text = value.text;
    add_padded(out, text.substr(0, layout.precision.value_or(text.size())), layout);
  } else if (piece.kind == Kind::Char) {
    const auto character = static_cast<char>(value.number);
    add_padded(out, piece.alternate ? wire::c_escape(character, false) : std::string(1, character),
               layout);
  } else if (piece.kind == Kind::Binary) {
    add_binary(out, layout.width, value.number);
  } else if (piece.reads_memory()) {
    add_memory(out, piece.kind, layout.precision.value_or(1), value.number);
  } else {
    add_number(out, piece, layout, value.number);
  }
}

}  // namespace

std::string render(const wire::Format& format, const Value* arguments) {
  std::string out;
  // Most pieces are so short that appending each by itself would be most of their cost.
  char gathered[4 * kMaxDigits];
  char* end = gathered;
  for (const FormatPiece& piece : format.pieces) {
    const bool is_short = piece.kind == Kind::Text && piece.text.size() <= kMaxDigits;
    const bool is_bare =
        piece.kind == Kind::Signed && piece.text.size() == 2 && arguments->number > 0;
    const bool is_binary = piece.kind == Kind::Binary && piece.text.size() == 3 &&
                           piece.width > 0 && piece.width <= 8 &&
                           (piece.width & (piece.width - 1)) == 0;
    if (end != gathered &&
        (!(is_short || is_bare || is_binary) || end + kMaxDigits > std::end(gathered))) {
      out.append(gathered, std::exchange(end, gathered) - gathered);
    }
    if (is_short) {
      for (const char character : piece.text) *end++ = character;
    } else if (is_binary) {
      std::memcpy(end, &(arguments++)->number, sizeof(int64_t));
      end += piece.width;
    } else if (is_bare) {
      char room[kMaxDigits];
      const char* digit = write_digits(Kind::Signed, (arguments++)->number, std::end(room));
      while (digit != std::end(room)) *end++ = *digit++;
    } else if (piece.kind == Kind::Text) {
      out += piece.text;
    } else {
      add_conversion(out, piece, arguments);
    }
  }
  out.append(gathered, end - gathered);
  return out;
}

}  // namespace boardtap::agent
