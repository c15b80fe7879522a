// Splits text into lines and words, and converts numbers from and to text.
#pragma once

#include <charconv>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace boardtap {

// Each take_ function removes what it returns from the start of `text`.

// The text before `separator`, which is removed too, or all of it if there is none.
std::string_view take_until(std::string_view& text, char separator);
// Skips spaces and tabs first. Empty if there are no more words.
std::string_view take_word(std::string_view& text);
// Skips spaces and tabs first, and "0x" in base 16. 0 if no digits follow, or too many.
uint64_t take_number(std::string_view& text, int base = 10);

inline uint64_t leading_number(std::string_view text, int base = 10) {
  return take_number(text, base);
}

// None unless all of `text` is a number that fits.
template <class Number>
std::optional<Number> parse_number(std::string_view text, int base = 10) {
  Number number = 0;
  const char* end = text.data() + text.size();
  const auto parsed = std::from_chars(text.data(), end, number, base);
  return parsed.ec == std::errc() && parsed.ptr == end ? std::optional(number) : std::nullopt;
}

// With "0x".
std::string hexadecimal(uint64_t number);

// Without leading spaces and tabs.
std::string_view skip_blanks(std::string_view text);
// Without their newlines. The last line need not have one.
std::vector<std::string_view> split_lines(std::string_view text);

// The parts between any of `separators` that are not empty.
std::vector<std::string_view> split_words(std::string_view text, std::string_view separators);
// Every part, so one more than there are separators.
std::vector<std::string> split(std::string_view text, char separator);

}  // namespace boardtap
