// The language's binary operators and what they compute, for the compiler and the VM alike.
#pragma once

#include <cstdint>
#include <string_view>

// The syntax tree, the IR, the bytecode and a variable's location each have these among their own
// enumerators, in this order. The comparisons take two numbers or two strings.
#define BOARDTAP_BINARY_OPERATORS                                                        \
  Add, Subtract, Multiply, Divide, Modulo, BitAnd, BitOr, BitXor, ShiftLeft, ShiftRight, \
      ShiftRightUnsigned, Equal, NotEqual, Less, LessEqual, Greater, GreaterEqual, Concat

namespace boardtap {

template <class Op>
constexpr bool is_binary_operator(Op op) {
  return op >= Op::Add && op <= Op::Concat;
}

template <class Op>
constexpr bool is_comparison(Op op) {
  return op >= Op::Equal && op <= Op::GreaterEqual;
}

// The same binary operator in another enumeration.
template <class To, class From>
constexpr To operator_cast(From op) {
  return static_cast<To>(static_cast<int>(To::Add) + static_cast<int>(op) -
                         static_cast<int>(From::Add));
}

template <class Op>
constexpr std::string_view binary_spelling(Op op) {
  constexpr std::string_view kSpellings[] = {"+",  "-",   "*",  "/",  "%", "&",  "|", "^",  "<<",
                                             ">>", ">>>", "==", "!=", "<", "<=", ">", ">=", "."};
  return kSpellings[static_cast<int>(op) - static_cast<int>(Op::Add)];
}

// Numbers are 64 bits wide and wrap around, and shifts use the low 6 bits of `b`. `op` is not
// Concat, and `b` is not 0 for Divide and Modulo.
template <class Op>
constexpr int64_t evaluate(Op op, int64_t a, int64_t b) {
  const auto left = static_cast<uint64_t>(a);
  const auto right = static_cast<uint64_t>(b);
  switch (op) {
    case Op::Add:
      return static_cast<int64_t>(left + right);
    case Op::Subtract:
      return static_cast<int64_t>(left - right);
    case Op::Multiply:
      return static_cast<int64_t>(left * right);
    case Op::Divide:
      return b == -1 ? static_cast<int64_t>(0 - left) : a / b;
    case Op::Modulo:
      return b == -1 ? 0 : a % b;
    case Op::BitAnd:
      return a & b;
    case Op::BitOr:
      return a | b;
    case Op::BitXor:
      return a ^ b;
    case Op::ShiftLeft:
      return static_cast<int64_t>(left << (b & 63));
    case Op::ShiftRight:
      return a >> (b & 63);
    case Op::ShiftRightUnsigned:
      return static_cast<int64_t>(left >> (b & 63));
    case Op::Equal:
      return a == b;
    case Op::NotEqual:
      return a != b;
    case Op::Less:
      return a < b;
    case Op::LessEqual:
      return a <= b;
    case Op::Greater:
      return a > b;
    default:
      return a >= b;
  }
}

}  // namespace boardtap
