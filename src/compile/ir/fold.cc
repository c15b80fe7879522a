#include "compile/ir/fold.h"

#include "compile/ir/build.h"

namespace boardtap::compile {

std::optional<int64_t> calculate(Op op, int64_t a, int64_t b) {
  if (!is_binary_operator(op) || op == Op::Concat) return std::nullopt;
  if ((op == Op::Divide || op == Op::Modulo) && b <= 0) return std::nullopt;
  return evaluate(op, a, b);
}

std::optional<int64_t> calculate(Op op, const std::string& a, const std::string& b) {
  return is_comparison(op) ? std::optional(evaluate(op, a.compare(b), 0)) : std::nullopt;
}

std::optional<int64_t> site_constant(Intrinsic id, const wire::Site& site) {
  if (id == Intrinsic::AtEntry) return site.is_entry();
  if (id == Intrinsic::AtReturn) return site.is_return();
  if (id == Intrinsic::AtProfile) return site.trigger() == wire::Trigger::Profile;
  if (id == Intrinsic::AtUser) return site.user_word_size();
  return std::nullopt;
}

bool drop_final_leaves(Node& node, uint32_t label) {
  if (node.op == Op::Leave && node.index == label) {
    node = ir::nothing();
    return true;
  }
  if (node.is(Op::Sequence, Op::Block)) {
    return !node.args.empty() && drop_final_leaves(node.args.back(), label);
  }
  if (!node.is(Op::If, Op::Try)) return false;
  const bool in_first = drop_final_leaves(node.args[node.args.size() - 2], label);
  return drop_final_leaves(node.args.back(), label) || in_first;
}

}  // namespace boardtap::compile
