// An argument of an event's "print fmt", evaluated on a record as the board's C compiler would.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/operators.h"
#include "report/format/field.h"
#include "report/format/kernel_names.h"
#include "report/format/parser.h"

namespace boardtap::report {

struct Expression {
  enum class Kind : uint8_t {
    // Numbers.
    Constant,
    Field,
    Length,
    Element,
    Cast,
    Binary,
    Choice,  // A number or text, as its branches are.
    // Text.
    Literal,
    Text,
    Flags,
    Symbol,
    Hex,
    Array,
    Bitmask,
  };
  enum class Op : uint8_t { BOARDTAP_BINARY_OPERATORS, And, Or };
  enum class Use : uint8_t { Number, Text, Bytes };

  Kind kind = Kind::Constant;
  Integer type;
  int64_t value = 0;  // Of a Constant.
  Op op = Op::Add;    // Of a Binary.
  std::string literal;
  Field field;
  std::vector<Expression> operands;
  std::vector<std::pair<int64_t, std::string>> names;

  // Each is for an expression that was built for that Use.
  int64_t number(std::string_view record) const {
    return kind == Kind::Field ? field.number(record) : compute(record);
  }
  void append_text(std::string& out, std::string_view record, const KernelNames& kernel) const;
  std::string_view bytes(std::string_view record) const { return field.bytes(record); }

 private:
  int64_t compute(std::string_view record) const;
};

// Takes one argument from the front of `terms`. Nothing if it cannot be evaluated from a record
// alone, as when it names a variable of the kernel.
std::optional<Expression> take_expression(std::span<const Term>& terms, Expression::Use use,
                                          const std::vector<Field>& fields, uint32_t word_size);

}  // namespace boardtap::report
