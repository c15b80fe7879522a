// A recipe for a number, made of a probe's registers and the kernel's memory.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/operators.h"
#include "symbols/elf/address.h"

namespace boardtap::symbols {

// Every value is 64 bits wide and wraps around.
struct Expression {
  enum class Op : uint8_t {
    Constant,     // `number`
    Register,     // Word `number` of struct pt_regs, zero-extended
    TextAddress,  // The run-time address of _stext + `number`
    Operand,      // The caller's value `number`. It may be used several times, or not at all.
    Read,         // (address) -> `number` bytes (1, 2, 4 or 8), extended as `is_signed` says
    BOARDTAP_BINARY_OPERATORS,  // (a, b). Only Add, Multiply, BitAnd, BitOr and the shifts occur.
  };

  Op op = Op::Constant;
  int64_t number = 0;
  bool is_signed = false;
  std::vector<Expression> args;

  static Expression constant(int64_t value) { return {Op::Constant, value}; }
  static Expression register_word(uint32_t word) { return {Op::Register, word}; }
  static Expression text_address(TextOffset offset) { return {Op::TextAddress, offset.bytes}; }
  static Expression operand(uint32_t index) { return {Op::Operand, index}; }
  static Expression read(Expression address, uint32_t size, bool is_signed);
  // Folds constants, and drops operations that change nothing.
  static Expression binary(Op op, Expression a, Expression b);
  static Expression binary(Op op, Expression a, int64_t b);

  std::optional<int64_t> as_constant() const;
  bool operator==(const Expression&) const = default;
};

Expression plus(Expression address, uint64_t bytes);
// `width` bits of `value` from bit `low` up, extended to 64.
Expression extract_bits(Expression value, uint32_t low, uint32_t width, bool is_signed);

// Such as "u32[(r13 + 8)]".
std::string to_string(const Expression& expression);

}  // namespace boardtap::symbols
