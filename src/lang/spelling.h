// How scripts write operators and extractors, and how tightly operators bind.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "lang/tree.h"

namespace boardtap::lang {

// Loosest first. Unlike in C, == and < bind alike.
enum class Precedence : uint8_t {
  Assignment,
  Conditional,
  Or,
  And,
  BitOr,
  BitXor,
  BitAnd,
  In,
  Comparison,
  Shift,
  Concat,
  Sum,
  Product,
  Unary,
  Postfix,
};

constexpr Precedence tighter(Precedence precedence) {
  return static_cast<Precedence>(static_cast<uint8_t>(precedence) + 1);
}

std::string_view spelling(Operator op);
std::string_view spelling(Extractor extractor);  // With its @.
Precedence precedence(Operator op);

// Each gives Operator::None for other text.
Operator unary_operator(std::string_view text);
Operator binary_operator(std::string_view text);

std::optional<Extractor> extractor_named(std::string_view text);

}  // namespace boardtap::lang
