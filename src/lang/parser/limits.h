// How large a script may be. They keep the compiler's time, memory and stack bounded.
#pragma once

#include <cstddef>

namespace boardtap::lang::parser {

inline constexpr size_t kMebibyte = size_t{1} << 20;

inline constexpr size_t kMaxFileBytes = 4 * kMebibyte;
// Brackets, blocks and conditionals inside one another.
inline constexpr size_t kMaxNesting = 500;
// Of a tree, in which each link of a chain of operators or of `else if` is a level too.
inline constexpr size_t kMaxTreeDepth = 1000;
inline constexpr size_t kMaxMacroDepth = 100;
// The text that each of macros, arguments and braces may add to one file.
inline constexpr size_t kMaxExpansionBytes = kMebibyte;
inline constexpr size_t kMaxPointComponents = 32;

}  // namespace boardtap::lang::parser
