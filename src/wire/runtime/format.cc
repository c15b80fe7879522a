#include "wire/runtime/format.h"

#include <algorithm>
#include <optional>
#include <utility>

namespace boardtap::wire {
namespace {

using Kind = FormatPiece::Kind;

constexpr const char* kConversions =
    "the conversions are %d %i %u %o %x %X %p %c %s %b %m and %M; write %% for a percent sign";

bool take(std::string_view& rest, char wanted) {
  if (!rest.starts_with(wanted)) return false;
  rest.remove_prefix(1);
  return true;
}

void take_flags(std::string_view& rest, FormatPiece& piece) {
  for (;;) {
    if (take(rest, '-')) {
      piece.left = true;
    } else if (take(rest, '+')) {
      piece.plus = true;
    } else if (take(rest, ' ')) {
      piece.space = true;
    } else if (take(rest, '0')) {
      piece.zero = true;
    } else if (take(rest, '#')) {
      piece.alternate = true;
    } else {
      return;
    }
  }
}

// A number that is too large comes back as kMaxFieldWidth + 1.
int32_t take_size(std::string_view& rest, int32_t if_absent) {
  if (take(rest, '*')) return FormatPiece::kFromArgument;
  std::optional<int32_t> size;
  for (; !rest.empty() && rest[0] >= '0' && rest[0] <= '9'; rest.remove_prefix(1)) {
    size = std::min(size.value_or(0) * 10 + (rest[0] - '0'), kMaxFieldWidth + 1);
  }
  return size.value_or(if_absent);
}

std::optional<Kind> kind_of(char letter) {
  switch (letter) {
    case 'd':
    case 'i':
      return Kind::Signed;
    case 'u':
      return Kind::Unsigned;
    case 'o':
      return Kind::Octal;
    case 'x':
    case 'p':
      return Kind::Hex;
    case 'X':
      return Kind::UpperHex;
    case 's':
      return Kind::String;
    case 'c':
      return Kind::Char;
    case 'b':
      return Kind::Binary;
    case 'm':
      return Kind::Memory;
    case 'M':
      return Kind::HexMemory;
    default:
      return std::nullopt;
  }
}

bool is_binary_size(int32_t size) {
  return size < 0 || size == 1 || size == 2 || size == 4 || size == 8;
}

// Takes one conversion off the front of `rest`, which starts with its `%`.
Result<FormatPiece> take_conversion(std::string_view& rest) {
  const std::string_view start = rest;
  rest.remove_prefix(1);
  FormatPiece piece;
  take_flags(rest, piece);
  piece.width = take_size(rest, FormatPiece::kAbsent);
  if (take(rest, '.')) piece.precision = take_size(rest, 0);
  // Every number has 64 bits, so `l` and `ll` change nothing.
  if (take(rest, 'l')) take(rest, 'l');
  if (rest.empty()) {
    return Error{"the format ends inside the conversion '" + std::string(start) + "'",
                 kConversions};
  }

  const char letter = rest[0];
  rest.remove_prefix(1);
  const bool printable = letter > ' ' && letter <= '~';
  const size_t length = start.size() - rest.size() - (printable ? 0 : 1);
  const std::string quoted = "'" + std::string(start.substr(0, length)) + "'";
  const std::optional<Kind> kind = kind_of(letter);
  if (!kind) return Error{"unknown conversion " + quoted + " in the format", kConversions};
  if (piece.width > kMaxFieldWidth || piece.precision > kMaxFieldWidth) {
    return Error{"the conversion " + quoted + " is too wide",
                 "a width or precision is at most " + std::to_string(kMaxFieldWidth)};
  }
  if (kind == Kind::Binary &&
      (!is_binary_size(piece.width) || piece.precision != FormatPiece::kAbsent)) {
    return Error{"the conversion " + quoted + " has no such size", "write %1b, %2b, %4b or %8b"};
  }
  piece.kind = *kind;
  if (piece.reads_memory() && piece.precision > kMaxMemoryShown) {
    return Error{"the conversion " + quoted + " reads too much",
                 "it can show at most " + std::to_string(kMaxMemoryShown) + " bytes"};
  }
  piece.text = start.substr(0, length);
  if (letter == 'p') piece.alternate = true;
  return piece;
}

void add_text(Format& format, char character) {
  if (format.pieces.empty() || format.pieces.back().kind != Kind::Text) {
    format.pieces.emplace_back();
  }
  format.pieces.back().text += character;
}

void add_conversion(Format& format, FormatPiece piece) {
  if (piece.width == FormatPiece::kFromArgument) format.arguments.push_back(Type::Long);
  if (piece.precision == FormatPiece::kFromArgument) format.arguments.push_back(Type::Long);
  format.arguments.push_back(piece.kind == Kind::String ? Type::String : Type::Long);
  format.pieces.push_back(std::move(piece));
}

}  // namespace

Result<Format> parse_format(std::string_view text, size_t* error_offset) {
  Format format;
  for (std::string_view rest = text; !rest.empty();) {
    if (rest[0] != '%' || rest.starts_with("%%")) {
      add_text(format, rest[0]);
      rest.remove_prefix(rest[0] == '%' ? 2 : 1);
      continue;
    }
    const size_t offset = text.size() - rest.size();
    Result<FormatPiece> piece = take_conversion(rest);
    if (!piece) {
      if (error_offset != nullptr) *error_offset = offset;
      return piece.error();
    }
    add_conversion(format, std::move(*piece));
  }
  return format;
}

}  // namespace boardtap::wire
