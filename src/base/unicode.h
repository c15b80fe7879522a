// Reads untrusted text as UTF-8, and makes it safe to show on a terminal.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>

namespace boardtap {

inline constexpr std::string_view kByteOrderMark = "\xef\xbb\xbf";

struct Character {
  char32_t code = 0;  // The byte itself, if it is not valid.
  size_t size = 1;
  bool valid = false;
};

// `text` must not be empty.
Character first_character(std::string_view text);

// Whether a terminal would act on it, or hide it, rather than show it.
bool is_control(const Character& character);

constexpr bool is_printable_ascii(char c) {
  return static_cast<unsigned char>(c - ' ') <= '~' - ' ';
}

inline void append_hex_byte(std::string& out, char byte) {
  constexpr std::string_view kDigits = "0123456789abcdef";
  out += kDigits[static_cast<unsigned char>(byte) >> 4];
  out += kDigits[byte & 15];
}

// `text` with control characters and bytes that are not UTF-8 written as \n, \t or \xNN.
std::string printable(std::string_view text);
// Does the same in place, to what was appended since `start`.
void make_printable(std::string& out, size_t start);

}  // namespace boardtap
