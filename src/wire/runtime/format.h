// printf formats, parsed into pieces: the host checks arguments by them and the VM prints by them.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "base/result.h"
#include "wire/plan/globals.h"

namespace boardtap::wire {

// The largest width or precision. A format may not ask for more, and a `*` argument is cut to it.
inline constexpr int32_t kMaxFieldWidth = 8192;
// The most bytes that one %m or %M shows.
inline constexpr int32_t kMaxMemoryShown = 1024;

struct FormatPiece {
  // Memory (%m) and HexMemory (%M) take an address in a script. The compiler makes the reads, so in
  // a plan they take a number, and print as many of its bytes as the precision says.
  enum class Kind : uint8_t {
    Text,
    Signed,
    Unsigned,
    Octal,
    Hex,
    UpperHex,
    String,
    Char,
    Binary,
    Memory,
    HexMemory
  };
  static constexpr int32_t kAbsent = -1;
  static constexpr int32_t kFromArgument = -2;  // `*`

  Kind kind = Kind::Text;
  std::string text;  // Kind::Text, with %% already made %. Otherwise the conversion as written.
  int32_t width = kAbsent;
  int32_t precision = kAbsent;
  bool left = false;       // -
  bool plus = false;       // +
  bool space = false;      // ' '
  bool zero = false;       // 0
  bool alternate = false;  // #. %p is %#x.

  bool reads_memory() const { return kind == Kind::Memory || kind == Kind::HexMemory; }
};

struct Format {
  std::vector<FormatPiece> pieces;
  std::vector<Type> arguments;  // Long or String for each, those of `*` included.
};

// On failure, `*error_offset` becomes the position in `text` of the faulty conversion's `%`.
Result<Format> parse_format(std::string_view text, size_t* error_offset = nullptr);

}  // namespace boardtap::wire
