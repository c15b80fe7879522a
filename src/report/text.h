// Appends numbers and untrusted text to output. These run several times for every event.
#pragma once

#include <charconv>
#include <cstdint>
#include <string>
#include <string_view>

#include "base/unicode.h"

namespace boardtap::report {

template <class Number>
void append_number(std::string& out, Number value, int base = 10) {
  char digits[24];
  const char* end = std::to_chars(digits, digits + sizeof digits, value, base).ptr;
  out.append(digits, static_cast<size_t>(end - digits));
}

inline void append_integer(std::string& out, int64_t value, bool is_signed) {
  if (is_signed) return append_number(out, value);
  append_number(out, static_cast<uint64_t>(value));
}

// With "0x".
inline void append_address(std::string& out, uint64_t address) {
  append_number(out.append("0x"), address, 16);
}

// Two digits for each byte. `between` goes after every `group` bytes.
void append_hex(std::string& out, std::string_view bytes, std::string_view between,
                size_t group = 1);
// A mask of CPUs as the kernel prints it: "00000001,0000000f".
void append_bitmask(std::string& out, std::string_view mask);

// Fills on the left of what was appended since `start`, until that is `width` bytes.
inline void align_right(std::string& out, size_t start, size_t width, char fill = ' ') {
  if (out.size() - start < width) out.insert(start, width - (out.size() - start), fill);
}

// Nanoseconds as "12.000345678".
void append_seconds(std::string& out, uint64_t time);
std::string seconds(uint64_t time);

// Writes as \xNN each NUL and each byte that is not UTF-8, for formats that allow neither.
void append_utf8(std::string& out, std::string_view text);

// In quotes, and safe to show on a terminal. A byte that is not UTF-8 becomes the text \xNN.
void append_json(std::string& out, std::string_view text);
std::string json_string(std::string_view text);

}  // namespace boardtap::report
