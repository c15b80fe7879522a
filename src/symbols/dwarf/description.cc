#include "symbols/dwarf/description.h"

#include <bit>
#include <cstring>
#include <map>
#include <utility>
#include <vector>

#include "symbols/dwarf/location.h"

namespace boardtap::symbols {
namespace {

using Op = Expression::Op;

constexpr size_t kMaxDescriptionLength = 64;
// A few DW_OP_dup could otherwise make an expression of any size.
constexpr size_t kMaxExpressionSize = 128;
const std::map<uint8_t, Op> kPlainOperators{{DW_OP_plus, Op::Add},
                                            {DW_OP_mul, Op::Multiply},
                                            {DW_OP_and, Op::BitAnd},
                                            {DW_OP_or, Op::BitOr},
                                            {DW_OP_shl, Op::ShiftLeft}};

size_t size_of(const Expression& expression) {
  size_t size = 1;
  for (const Expression& arg : expression.args) size += size_of(arg);
  return size;
}

Expression negated(Expression value) {
  return Expression::binary(Op::Multiply, std::move(value), -1);
}

Expression difference(Expression a, Expression b) {
  return Expression::binary(Op::Add, std::move(a), negated(std::move(b)));
}

Expression is_not_zero(const Expression& value) {
  return Expression::binary(Op::ShiftRightUnsigned,
                            Expression::binary(Op::BitOr, value, negated(value)), 63);
}

// DWARF computes in words. Here bits above the word are left as they fall, until they would matter.
std::optional<Expression> combined(uint8_t atom, const Expression& a, const Expression& b,
                                   uint32_t word_bits) {
  const auto word = [&](const Expression& value, bool is_signed) {
    return extract_bits(value, 0, word_bits, is_signed);
  };
  if (kPlainOperators.contains(atom)) return Expression::binary(kPlainOperators.at(atom), a, b);
  switch (atom) {
    case DW_OP_minus:
      return difference(a, b);
    case DW_OP_xor:
      return difference(Expression::binary(Op::BitOr, a, b), Expression::binary(Op::BitAnd, a, b));
    case DW_OP_shr:
      return Expression::binary(Op::ShiftRightUnsigned, word(a, false), b);
    case DW_OP_shra:
      return Expression::binary(Op::ShiftRight, word(a, true), b);
    case DW_OP_ne:
      return is_not_zero(word(difference(a, b), false));
    case DW_OP_eq:
      return difference(Expression::constant(1), is_not_zero(word(difference(a, b), false)));
    default:
      return std::nullopt;
  }
}

class Interpreter {
 public:
  Interpreter(const DebugInfo& info, Dwarf_Attribute* attribute, const Frame& frame)
      : info_(info), cpu_(info.cpu()), attribute_(attribute), frame_(frame) {}

  std::optional<Place> place(Description operations) {
    if (operations.size() > kMaxDescriptionLength) return std::nullopt;
    Place pieces;
    size_t start = 0;
    for (size_t i = 0; i < operations.size(); ++i) {
      if (operations[i].atom == DW_OP_bit_piece) return std::nullopt;
      if (operations[i].atom != DW_OP_piece) continue;
      Piece next = piece(operations.subspan(start, i - start)).value_or(Piece{});
      const auto size = static_cast<uint32_t>(operations[i].number);
      if (size > next.size) next = {};
      next.size = size;
      pieces.push_back(std::move(next));
      start = i + 1;
    }
    if (!pieces.empty()) return pieces;
    const std::optional<Piece> whole = piece(operations);
    return whole ? std::optional(Place{*whole}) : std::nullopt;
  }

 private:
  std::optional<Piece> piece(Description operations) {
    if (operations.empty()) return std::nullopt;
    stack_.clear();
    Dwarf_Op& last = operations.back();
    if (last.atom >= DW_OP_reg0 && last.atom <= DW_OP_reg31) {
      if (!push_register(last.atom - DW_OP_reg0)) return std::nullopt;
      return Piece{Piece::Kind::Computed, pop(), cpu_.word_size};
    }
    if (Dwarf_Block block; last.atom == DW_OP_implicit_value) {
      if (dwarf_getlocation_implicit_value(attribute_, &last, &block) != 0) return std::nullopt;
      return constant_piece(block);
    }

    const bool is_value = last.atom == DW_OP_stack_value;
    for (Dwarf_Op& operation : operations.first(operations.size() - (is_value ? 1 : 0))) {
      if (!run(operation)) return std::nullopt;
    }
    if (stack_.empty()) return std::nullopt;
    if (is_value) return Piece{Piece::Kind::Computed, pop(), cpu_.word_size};
    if (is_below_stack(stack_.back())) return std::nullopt;
    if (stack_.back().op == Op::TextAddress) return image_place(info_.file(), {pop().number})[0];
    return Piece{Piece::Kind::Memory, pop()};
  }

  bool run(Dwarf_Op& operation) {
    const uint8_t atom = operation.atom;
    const auto operand = static_cast<int64_t>(operation.number);
    if (atom >= DW_OP_lit0 && atom <= DW_OP_lit31) {
      return push(Expression::constant(atom - DW_OP_lit0));
    }
    if (atom >= DW_OP_const1u && atom <= DW_OP_consts) return push(Expression::constant(operand));
    if (atom >= DW_OP_breg0 && atom <= DW_OP_breg31) {
      return push_register(atom - DW_OP_breg0) && add(operand);
    }
    switch (atom) {
      case DW_OP_addr:
        return push_address(operation.number);
      case DW_OP_addrx:
      case DW_OP_GNU_addr_index:
        return push_indexed_address(operation);
      case DW_OP_fbreg:
        return frame_.base && push(*frame_.base) && add(operand);
      case DW_OP_entry_value:
      case DW_OP_GNU_entry_value:
        return frame_.is_entry && push_entry_value(operation);
      case DW_OP_plus_uconst:
        return add(operand);
      case DW_OP_deref:
        return read(cpu_.word_size);
      case DW_OP_deref_size:
        return read(operation.number);
      case DW_OP_neg:
        return !stack_.empty() && push(negated(pop()));
      case DW_OP_not:
        return !stack_.empty() && push(negated(pop())) && add(-1);
      case DW_OP_dup:
        return push_again(1);
      case DW_OP_over:
        return push_again(2);
      default:
        return combine(atom);
    }
  }

  bool push(Expression value) {
    stack_.push_back(std::move(value));
    return size_of(stack_.back()) <= kMaxExpressionSize;
  }

  bool push_again(size_t depth) {
    return stack_.size() >= depth && push(stack_[stack_.size() - depth]);
  }

  Expression pop() {
    Expression top = std::move(stack_.back());
    stack_.pop_back();
    return top;
  }

  bool add(int64_t amount) { return !stack_.empty() && push(plus(pop(), amount)); }

  bool read(uint64_t size) {
    return !stack_.empty() && std::has_single_bit(size) && size <= cpu_.word_size &&
           !is_below_stack(stack_.back()) &&
           push(Expression::read(pop(), static_cast<uint32_t>(size), false));
  }

  bool combine(uint8_t atom) {
    if (stack_.size() < 2) return false;
    const Expression right = pop();
    const Expression left = pop();
    if (atom == DW_OP_swap) return push(right) && push(left);
    const std::optional<Expression> result = combined(atom, left, right, cpu_.word_size * 8);
    return result && push(*result);
  }

  bool push_register(uint32_t number) {
    const bool is_known =
        number == cpu_.registers.sp ? frame_.has_stack_pointer : number < frame_.registers;
    return is_known && push(Expression::register_word(number));
  }

  // The function has stored nothing there yet, and the probe itself writes over it.
  bool is_below_stack(const Expression& address) const {
    return address.op == Op::Add &&
           address.args[0] == Expression::register_word(cpu_.registers.sp) &&
           address.args[1].as_constant().value_or(0) < 0;
  }

  bool push_address(uint64_t address) {
    // The linker leaves 0 for what it has discarded.
    return address != 0 && push(Expression::text_address(info_.file().offset_of({address})));
  }

  bool push_indexed_address(Dwarf_Op& operation) {
    Dwarf_Attribute value;
    Dwarf_Addr address = 0;
    return dwarf_getlocation_attr(attribute_, &operation, &value) == 0 &&
           dwarf_formaddr(&value, &address) == 0 && push_address(address);
  }

  bool push_entry_value(Dwarf_Op& operation) {
    Dwarf_Attribute inner;
    if (dwarf_getlocation_attr(attribute_, &operation, &inner) != 0) return false;
    const std::optional<Description> operations = only_description(&inner);
    return operations && operations->size() == 1 && operations->front().atom >= DW_OP_reg0 &&
           push_register(operations->front().atom - DW_OP_reg0);
  }

  const DebugInfo& info_;
  const arch::Architecture& cpu_;
  Dwarf_Attribute* attribute_;
  const Frame& frame_;
  std::vector<Expression> stack_;
};

}  // namespace

std::optional<Description> only_description(Dwarf_Attribute* attribute) {
  Dwarf_Op* operations = nullptr;
  size_t count = 0;
  if (dwarf_getlocation(attribute, &operations, &count) != 0) return std::nullopt;
  return Description(operations, count);
}

std::optional<Place> interpret(const DebugInfo& info, Dwarf_Attribute* attribute,
                               Description description, const Frame& frame) {
  return Interpreter(info, attribute, frame).place(description);
}

std::optional<Piece> constant_piece(const Dwarf_Block& block) {
  int64_t value = 0;
  if (block.length > sizeof value) return std::nullopt;
  std::memcpy(&value, block.data, block.length);
  return Piece{Piece::Kind::Computed, Expression::constant(value)};
}

}  // namespace boardtap::symbols
