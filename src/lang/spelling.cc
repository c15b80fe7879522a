#include "lang/spelling.h"

#include <iterator>

namespace boardtap::lang {
namespace {

constexpr std::string_view kUnary[] = {"", "+", "-", "!", "~"};
constexpr std::string_view kExtractors[] = {"@count", "@sum", "@min", "@max", "@avg", "@variance"};

Operator find_operator(std::string_view text, Operator first, Operator last) {
  for (int op = static_cast<int>(first); op <= static_cast<int>(last); ++op) {
    if (spelling(static_cast<Operator>(op)) == text) return static_cast<Operator>(op);
  }
  return Operator::None;
}

}  // namespace

std::string_view spelling(Operator op) {
  if (is_binary_operator(op)) return binary_spelling(op);
  if (op < Operator::Add) return kUnary[static_cast<size_t>(op)];
  return op == Operator::And ? "&&" : "||";
}

std::string_view spelling(Extractor extractor) {
  return kExtractors[static_cast<size_t>(extractor)];
}

Precedence precedence(Operator op) {
  using enum Operator;
  if (op < Add) return op == None ? Precedence::Assignment : Precedence::Unary;
  if (op <= Subtract) return Precedence::Sum;
  if (op <= Modulo) return Precedence::Product;
  if (op == BitAnd) return Precedence::BitAnd;
  if (op == BitOr) return Precedence::BitOr;
  if (op == BitXor) return Precedence::BitXor;
  if (op <= ShiftRightUnsigned) return Precedence::Shift;
  if (is_comparison(op)) return Precedence::Comparison;
  if (op == Concat) return Precedence::Concat;
  return op == And ? Precedence::And : Precedence::Or;
}

Operator unary_operator(std::string_view text) {
  return find_operator(text, Operator::Plus, Operator::Complement);
}

Operator binary_operator(std::string_view text) {
  return find_operator(text, Operator::Add, Operator::Or);
}

std::optional<Extractor> extractor_named(std::string_view text) {
  for (size_t i = 0; i < std::size(kExtractors); ++i) {
    if (kExtractors[i] == text) return static_cast<Extractor>(i);
  }
  return std::nullopt;
}

}  // namespace boardtap::lang
