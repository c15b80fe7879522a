// Lays out a whole value as text, for $x$ and $x$$.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "symbols/values/expression.h"
#include "symbols/values/value.h"

namespace boardtap::symbols {

struct Pretty {
  struct Argument {
    Expression value;
    // If set, `value` is the address of a string of at most this length, to be shown in quotes.
    std::optional<uint64_t> string_length;
  };

  std::string format;  // For printf.
  std::vector<Argument> arguments;
};

// With `deep`, nested structs and arrays are shown too. A part that has no place is shown as "?".
// The layout stops once it is sure to give `longest` characters.
Pretty pretty(const Value& value, bool deep, size_t longest);

}  // namespace boardtap::symbols
