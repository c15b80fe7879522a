// The string operations behind the library. `longest` is the most characters that a result has.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

namespace boardtap::agent {

// Makes any bytes a string of the language, which ends at its first NUL.
void cut(std::string& text, size_t longest);

// The inside of a C string literal for `text`, or with `quoted` the whole of one, followed by
// "..." if it had to be cut. No escape is cut in two.
std::string escape(std::string_view text, size_t longest, bool quoted);

std::string replace_all(std::string_view text, std::string_view from, std::string_view to,
                        size_t longest);

// The number at the very start of `text`, or 0. Base 0 goes by the prefix, as C does.
int64_t leading_number(std::string_view text, int64_t base);

// Takes the first token that is not empty off `rest`, with the delimiter after it.
std::string take_token(std::string& rest, std::string_view delimiters);

}  // namespace boardtap::agent
