#include "lang/spelling.h"

#include <iterator>

namespace boardtap::lang {
namespace {

struct Entry {
  Operator op;
  std::string_view text;
  Precedence precedence;
};

constexpr Entry kOperators[] = {
    {Operator::None, "", Precedence::Assignment},
    {Operator::Plus, "+", Precedence::Unary},
    {Operator::Negate, "-", Precedence::Unary},
    {Operator::Not, "!", Precedence::Unary},
    {Operator::Complement, "~", Precedence::Unary},
    {Operator::Add, "+", Precedence::Sum},
    {Operator::Subtract, "-", Precedence::Sum},
    {Operator::Multiply, "*", Precedence::Product},
    {Operator::Divide, "/", Precedence::Product},
    {Operator::Modulo, "%", Precedence::Product},
    {Operator::BitAnd, "&", Precedence::BitAnd},
    {Operator::BitOr, "|", Precedence::BitOr},
    {Operator::BitXor, "^", Precedence::BitXor},
    {Operator::ShiftLeft, "<<", Precedence::Shift},
    {Operator::ShiftRight, ">>", Precedence::Shift},
    {Operator::ShiftRightUnsigned, ">>>", Precedence::Shift},
    {Operator::And, "&&", Precedence::And},
    {Operator::Or, "||", Precedence::Or},
    {Operator::Equal, "==", Precedence::Comparison},
    {Operator::NotEqual, "!=", Precedence::Comparison},
    {Operator::Less, "<", Precedence::Comparison},
    {Operator::LessEqual, "<=", Precedence::Comparison},
    {Operator::Greater, ">", Precedence::Comparison},
    {Operator::GreaterEqual, ">=", Precedence::Comparison},
    {Operator::Concat, ".", Precedence::Concat},
};

constexpr std::string_view kExtractors[] = {"@count", "@sum", "@min", "@max", "@avg", "@variance"};

const Entry& entry_of(Operator op) {
  for (const Entry& entry : kOperators) {
    if (entry.op == op) return entry;
  }
  return kOperators[0];
}

Operator find_operator(std::string_view text, bool unary) {
  for (const Entry& entry : kOperators) {
    if ((entry.precedence == Precedence::Unary) == unary && entry.text == text) return entry.op;
  }
  return Operator::None;
}

}  // namespace

std::string_view spelling(Operator op) { return entry_of(op).text; }

std::string_view spelling(Extractor extractor) {
  return kExtractors[static_cast<size_t>(extractor)];
}

Precedence precedence(Operator op) { return entry_of(op).precedence; }

Operator unary_operator(std::string_view text) { return find_operator(text, true); }

Operator binary_operator(std::string_view text) { return find_operator(text, false); }

std::optional<Extractor> extractor_named(std::string_view text) {
  for (size_t i = 0; i < std::size(kExtractors); ++i) {
    if (kExtractors[i] == text) return static_cast<Extractor>(i);
  }
  return std::nullopt;
}

}  // namespace boardtap::lang
