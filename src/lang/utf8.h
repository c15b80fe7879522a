// Reads characters from text that may not be valid UTF-8.
#pragma once

#include <cstddef>
#include <string_view>

namespace boardtap::lang {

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

// How many cells of a terminal it takes.
size_t display_width(char32_t code);

}  // namespace boardtap::lang
