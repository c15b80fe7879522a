#include "symbols/values/expression.h"

#include <fmt/format.h>

#include <utility>

namespace boardtap::symbols {
using Op = Expression::Op;

Expression Expression::read(Expression address, uint32_t size, bool is_signed) {
  Expression result{Op::Read, size, is_signed};
  result.args.push_back(std::move(address));
  return result;
}

Expression Expression::binary(Op op, Expression a, Expression b) {
  const bool is_shift = op == Op::ShiftLeft || op == Op::ShiftRight || op == Op::ShiftRightUnsigned;
  const int64_t neutral_element = op == Op::Multiply ? 1 : op == Op::BitAnd ? -1 : 0;
  if (!is_shift && a.op == Op::Constant) std::swap(a, b);
  if (b.op == Op::Constant) {
    if (a.op == Op::Constant) return constant(evaluate(op, a.number, b.number));
    if (b.number == neutral_element) return a;
    if (op == Op::Add && a.op == Op::TextAddress) {
      return text_address({evaluate(op, a.number, b.number)});
    }
    if (!is_shift && a.op == op && a.args[1].op == Op::Constant) {
      return binary(op, std::move(a.args[0]), evaluate(op, a.args[1].number, b.number));
    }
  }
  Expression result{op};
  result.args.push_back(std::move(a));
  result.args.push_back(std::move(b));
  return result;
}

Expression Expression::binary(Op op, Expression a, int64_t b) {
  return binary(op, std::move(a), constant(b));
}

std::optional<int64_t> Expression::as_constant() const {
  return op == Op::Constant ? std::optional(number) : std::nullopt;
}

Expression plus(Expression address, uint64_t bytes) {
  return Expression::binary(Op::Add, std::move(address), static_cast<int64_t>(bytes));
}

Expression extract_bits(Expression value, uint32_t low, uint32_t width, bool is_signed) {
  if (is_signed) {
    value = Expression::binary(Op::ShiftLeft, std::move(value), 64 - low - width);
    return Expression::binary(Op::ShiftRight, std::move(value), 64 - width);
  }
  value = Expression::binary(Op::ShiftRightUnsigned, std::move(value), low);
  if (low + width >= 64) return value;
  return Expression::binary(Op::BitAnd, std::move(value),
                            static_cast<int64_t>((uint64_t{1} << width) - 1));
}

std::string to_string(const Expression& expression) {
  const int64_t number = expression.number;
  switch (expression.op) {
    case Op::Constant:
      return number > 4096 ? fmt::format("{:#x}", number) : fmt::format("{}", number);
    case Op::Register:
      return fmt::format("r{}", number);
    case Op::TextAddress:
      return fmt::format("_stext{:+#x}", number);
    case Op::Operand:
      return fmt::format("%{}", number);
    case Op::Read:
      return fmt::format("{}{}[{}]", expression.is_signed ? 's' : 'u', number * 8,
                         to_string(expression.args[0]));
    default:
      return fmt::format("({} {} {})", to_string(expression.args[0]),
                         binary_spelling(expression.op), to_string(expression.args[1]));
  }
}

}  // namespace boardtap::symbols
