#include "compile/ir/fold.h"

#include "compile/ir/build.h"

namespace boardtap::compile {
namespace {

using ir::Node;
using ir::Op;

template <class T>
std::optional<int64_t> compare(Op op, const T& a, const T& b) {
  switch (op) {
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
    case Op::GreaterEqual:
      return a >= b;
    default:
      return std::nullopt;
  }
}

}  // namespace

std::optional<int64_t> calculate(Op op, int64_t a, int64_t b) {
  const auto ua = static_cast<uint64_t>(a);
  const auto ub = static_cast<uint64_t>(b);
  switch (op) {
    case Op::Add:
      return ua + ub;
    case Op::Subtract:
      return ua - ub;
    case Op::Multiply:
      return ua * ub;
    case Op::Divide:
      return b > 0 ? std::optional(a / b) : std::nullopt;
    case Op::Modulo:
      return b > 0 ? std::optional(a % b) : std::nullopt;
    case Op::BitAnd:
      return a & b;
    case Op::BitOr:
      return a | b;
    case Op::BitXor:
      return a ^ b;
    case Op::ShiftLeft:
      return ua << (ub & 63);
    case Op::ShiftRight:
      return a >> (ub & 63);
    case Op::ShiftRightUnsigned:
      return ua >> (ub & 63);
    default:
      return compare(op, a, b);
  }
}

std::optional<int64_t> calculate(Op op, const std::string& a, const std::string& b) {
  return compare(op, a, b);
}

bool drop_final_leaves(Node& node, uint32_t label) {
  if (node.op == Op::Leave && node.index == label) {
    node = ir::nothing();
    return true;
  }
  if (node.op == Op::Sequence || node.op == Op::Block) {
    return !node.args.empty() && drop_final_leaves(node.args.back(), label);
  }
  if (node.op != Op::If && node.op != Op::Try) return false;
  const bool in_first = drop_final_leaves(node.args[node.args.size() - 2], label);
  return drop_final_leaves(node.args.back(), label) || in_first;
}

}  // namespace boardtap::compile
