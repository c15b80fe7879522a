#include "agent/vm/printf.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>

#include "agent/vm/arithmetic.h"
#include "agent/vm/text.h"

namespace boardtap::agent {
namespace {

using wire::FormatPiece;
using Kind = FormatPiece::Kind;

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
  if (!layout.left) out.append(padding, ' ');
  out.append(field);
  if (layout.left) out.append(padding, ' ');
}

// Unlike C, SystemTap gives 0 its prefix too: 0x0.
std::string_view prefix_of(const FormatPiece& piece, int64_t number) {
  if (piece.kind == Kind::Signed) {
    if (number < 0) return "-";
    if (piece.plus) return "+";
    return piece.space ? " " : "";
  }
  if (!piece.alternate || piece.kind == Kind::Unsigned) return "";
  if (piece.kind == Kind::Octal) return "0";
  return piece.kind == Kind::Hex ? "0x" : "0X";
}

// None for 0.
std::string digits_of(Kind kind, int64_t number) {
  const bool decimal = kind == Kind::Signed || kind == Kind::Unsigned;
  const unsigned base = decimal ? 10 : kind == Kind::Octal ? 8 : 16;
  const char* alphabet = kind == Kind::UpperHex ? "0123456789ABCDEF" : "0123456789abcdef";
  std::string digits;
  uint64_t rest = kind == Kind::Signed ? magnitude(number) : bits(number);
  for (; rest != 0; rest /= base) digits += alphabet[rest % base];
  std::reverse(digits.begin(), digits.end());
  return digits;
}

void add_number(std::string& out, const FormatPiece& piece, const Layout& layout, int64_t number) {
  std::string field(prefix_of(piece, number));
  const std::string digits = digits_of(piece.kind, number);
  size_t size = field.size() + std::max(digits.size(), layout.precision.value_or(1));
  if (piece.zero && !layout.left) size = std::max(size, layout.width);
  field.append(size - field.size() - digits.size(), '0').append(digits);
  add_padded(out, field, layout);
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
    add_padded(out, piece.alternate ? printable(character) : std::string(1, character), layout);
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
  for (const FormatPiece& piece : format.pieces) {
    if (piece.kind == Kind::Text) {
      out += piece.text;
    } else {
      add_conversion(out, piece, arguments);
    }
  }
  return out;
}

}  // namespace boardtap::agent
