#include "symbols/location.h"

#include <cstring>
#include <span>
#include <utility>
#include <vector>

namespace boardtap::symbols {
namespace {

using Op = Expression::Op;
using Operations = std::span<Dwarf_Op>;

constexpr size_t kLongestDescription = 64;

std::optional<Operations> only_location(Dwarf_Attribute* attribute) {
  Dwarf_Op* operations = nullptr;
  size_t count = 0;
  if (dwarf_getlocation(attribute, &operations, &count) != 0) return std::nullopt;
  return Operations(operations, count);
}

// A list can describe several states at one address, the earlier ones with empty ranges.
// The first is the state on arrival.
std::optional<Operations> listed_location(Dwarf_Attribute* attribute, LinkAddress pc) {
  Dwarf_Addr base = 0;
  Dwarf_Addr start = 0;
  Dwarf_Addr end = 0;
  Dwarf_Op* operations = nullptr;
  size_t count = 0;
  for (ptrdiff_t at = 0;
       (at = dwarf_getlocations(attribute, at, &base, &start, &end, &operations, &count)) > 0;) {
    if (start == pc.value || (start < pc.value && pc.value < end)) {
      return Operations(operations, count);
    }
  }
  return std::nullopt;
}

std::optional<Piece> constant_piece(const Dwarf_Block& block) {
  int64_t value = 0;
  if (block.length > sizeof value) return std::nullopt;
  std::memcpy(&value, block.data, block.length);
  return Piece{Piece::Kind::Computed, Expression::constant(value)};
}

std::optional<Place> constant_place(Dwarf_Die die) {
  Dwarf_Attribute attribute;
  if (dwarf_attr_integrate(&die, DW_AT_const_value, &attribute) == nullptr) return std::nullopt;
  Dwarf_Word number = 0;
  if (dwarf_formudata(&attribute, &number) == 0) {
    return Place{{Piece::Kind::Computed, Expression::constant(static_cast<int64_t>(number))}};
  }
  Dwarf_Block block;
  if (dwarf_formblock(&attribute, &block) != 0) return std::nullopt;
  const std::optional<Piece> piece = constant_piece(block);
  return piece ? std::optional(Place{*piece}) : std::nullopt;
}

std::optional<Op> binary_operation(uint8_t atom) {
  switch (atom) {
    case DW_OP_plus:
      return Op::Add;
    case DW_OP_mul:
      return Op::Multiply;
    case DW_OP_and:
      return Op::And;
    case DW_OP_or:
      return Op::Or;
    case DW_OP_shl:
      return Op::ShiftLeft;
    default:
      return std::nullopt;
  }
}

// Runs a description on expressions instead of numbers. It gives up on whatever it is not sure of.
class Interpreter {
 public:
  struct Frame {
    bool has_registers = false;      // Those that carry arguments.
    bool has_stack_pointer = false;  // False if the description means the one after the prologue.
    bool base_is_entry_sp = false;   // What DW_OP_fbreg counts from.
  };

  Interpreter(const DebugInfo& info, Dwarf_Attribute* attribute, Frame frame)
      : info_(info), attribute_(attribute), frame_(frame) {}

  std::optional<Place> place(Operations operations) {
    if (operations.size() > kLongestDescription) return std::nullopt;
    Place pieces;
    size_t start = 0;
    for (size_t i = 0; i < operations.size(); ++i) {
      if (operations[i].atom == DW_OP_bit_piece) return std::nullopt;
      if (operations[i].atom != DW_OP_piece) continue;
      pieces.push_back(piece(operations.subspan(start, i - start)).value_or(Piece{}));
      pieces.back().size = static_cast<uint32_t>(operations[i].number);
      start = i + 1;
    }
    if (!pieces.empty()) return pieces;
    const std::optional<Piece> whole = piece(operations);
    return whole ? std::optional(Place{*whole}) : std::nullopt;
  }

 private:
  std::optional<Piece> piece(Operations operations) {
    if (operations.empty()) return std::nullopt;
    Dwarf_Op& last = operations.back();
    if (last.atom >= DW_OP_reg0 && last.atom <= DW_OP_reg31) {
      stack_.clear();
      if (!push_argument(last.atom - DW_OP_reg0)) return std::nullopt;
      return Piece{Piece::Kind::Computed, pop(), info_.cpu().word_size};
    }
    if (Dwarf_Block block; last.atom == DW_OP_implicit_value) {
      if (dwarf_getlocation_implicit_value(attribute_, &last, &block) != 0) return std::nullopt;
      return constant_piece(block);
    }

    const bool is_value = last.atom == DW_OP_stack_value;
    stack_.clear();
    for (Dwarf_Op& operation : operations.first(operations.size() - (is_value ? 1 : 0))) {
      if (!run(operation)) return std::nullopt;
    }
    if (stack_.empty()) return std::nullopt;
    if (is_value) return Piece{Piece::Kind::Computed, pop(), info_.cpu().word_size};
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
    if (atom == DW_OP_breg0 + info_.cpu().stack_pointer) {
      return frame_.has_stack_pointer && push_stack_slot(operand);
    }
    if (atom >= DW_OP_breg0 && atom <= DW_OP_breg31) {
      return push_argument(atom - DW_OP_breg0) && add(operand);
    }
    switch (atom) {
      case DW_OP_addr:
        return push_address(operation.number);
      case DW_OP_addrx:
      case DW_OP_GNU_addr_index:
        return push_indexed_address(operation);
      case DW_OP_fbreg:
        return frame_.base_is_entry_sp && push_stack_slot(operand);
      case DW_OP_entry_value:
      case DW_OP_GNU_entry_value:
        return push_entry_value(operation);
      case DW_OP_plus_uconst:
        return add(operand);
      case DW_OP_deref:
        return !stack_.empty() && push(Expression::read(pop(), info_.cpu().word_size, false));
      default:
        return combine(binary_operation(atom));
    }
  }

  bool push(Expression value) {
    stack_.push_back(std::move(value));
    return true;
  }

  Expression pop() {
    Expression top = std::move(stack_.back());
    stack_.pop_back();
    return top;
  }

  bool add(int64_t amount) {
    return !stack_.empty() && push(Expression::binary(Op::Add, pop(), amount));
  }

  bool combine(std::optional<Op> op) {
    if (!op || stack_.size() < 2) return false;
    Expression right = pop();
    return push(Expression::binary(*op, pop(), std::move(right)));
  }

  bool push_argument(uint32_t number) {
    return frame_.has_registers && number < info_.cpu().argument_registers &&
           push(Expression::register_word(number));
  }

  // Below the stack pointer at entry, nothing has been stored yet.
  bool push_stack_slot(int64_t offset) {
    return offset >= 0 && push(Expression::register_word(info_.cpu().stack_pointer)) && add(offset);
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
    const std::optional<Operations> operations = only_location(&inner);
    return operations && operations->size() == 1 && operations->front().atom >= DW_OP_reg0 &&
           push_argument(operations->front().atom - DW_OP_reg0);
  }

  const DebugInfo& info_;
  Dwarf_Attribute* attribute_;
  Frame frame_;
  std::vector<Expression> stack_;
};

// On both CPUs the canonical frame address is the stack pointer at entry.
bool frame_base_is_entry_sp(Dwarf_Die function) {
  Dwarf_Attribute attribute;
  const auto base = only_location(dwarf_attr(&function, DW_AT_frame_base, &attribute));
  return base && base->size() == 1 && base->front().atom == DW_OP_call_frame_cfa;
}

bool is_between(const SymbolTable& symbols, TextOffset address, std::string_view start,
                std::string_view end) {
  const Symbol* first = symbols.find(start);
  const Symbol* last = symbols.find(end);
  return first != nullptr && last != nullptr && first->offset <= address && address < last->offset;
}

}  // namespace

std::optional<Place> place_at_entry(const DebugInfo& info, Dwarf_Die function, Dwarf_Die parameter,
                                    LinkAddress entry) {
  Dwarf_Attribute attribute;
  if (dwarf_attr(&parameter, DW_AT_location, &attribute) == nullptr) {
    return constant_place(parameter);
  }
  std::optional<Operations> operations = only_location(&attribute);
  const bool is_list = !operations;
  if (is_list) operations = listed_location(&attribute, info.described_entry(function, entry));
  if (!operations) return std::nullopt;
  const Interpreter::Frame frame{.has_registers = true,
                                 .has_stack_pointer = is_list,
                                 .base_is_entry_sp = frame_base_is_entry_sp(function)};
  return Interpreter(info, &attribute, frame).place(*operations);
}

std::optional<Place> static_place(const DebugInfo& info, Dwarf_Die variable) {
  Dwarf_Attribute attribute;
  if (dwarf_attr(&variable, DW_AT_location, &attribute) == nullptr) return constant_place(variable);
  const std::optional<Operations> operations = only_location(&attribute);
  if (!operations) return std::nullopt;
  return Interpreter(info, &attribute, {}).place(*operations);
}

Place image_place(const Vmlinux& file, TextOffset address) {
  Piece piece{Piece::Kind::Memory, Expression::text_address(address)};
  if (is_between(file.symbols(), address, "__per_cpu_start", "__per_cpu_end")) {
    piece.obstacle =
        "is a per-CPU variable: add @var(\"__per_cpu_offset\")[cpu()] to its address, and read "
        "that";
  } else if (is_between(file.symbols(), address, "__init_begin", "__init_end")) {
    piece.obstacle = "is __initdata, which the kernel frees after booting";
  }
  return {piece};
}

}  // namespace boardtap::symbols
