// Backward dataflow analysis of a handler: from what holds after a tree to what holds before it.
// This class follows blocks and conditions, and a back end says what each operation does to a fact.
#pragma once

#include <map>
#include <utility>

#include "compile/ir/ir.h"

namespace boardtap::compile::dataflow {

template <class Fact>
class Backward {
 public:
  Fact before(const Node& node, Fact after) {
    switch (node.op) {
      case Op::Block:
        at_labels_[node.index] = after;
        return before(node.args[0], std::move(after));
      case Op::Leave:
        return at_labels_.at(node.index);
      case Op::If:
        return branch(node.args[0], before(node.args[1], after), before(node.args[2], after));
      case Op::Try:
      case Op::Loop:
      case Op::Foreach:
        return unknown_;
      default:
        return before_args(node, node.args.size(), transfer(node, std::move(after)));
    }
  }

 protected:
  // `unknown` is safe to assume anywhere, and is assumed before a loop or a try.
  explicit Backward(Fact unknown) : unknown_(std::move(unknown)) {}
  virtual ~Backward() = default;

  // What holds before the node's own operation, once its arguments have been evaluated.
  virtual Fact transfer(const Node& node, Fact after) const = 0;
  // What holds once `test` has been evaluated, from what holds on each way from it.
  virtual Fact join(const Node& test, const Fact& then, const Fact& otherwise) const = 0;

 private:
  Fact before_args(const Node& node, size_t count, Fact after) {
    while (count-- > 0) after = before(node.args[count], std::move(after));
    return after;
  }

  // Takes &&, || and ! apart, so that join() sees only simple tests.
  Fact branch(const Node& test, const Fact& then, const Fact& otherwise) {
    const auto& args = test.args;
    if (test.op == Op::Number) return test.number != 0 ? then : otherwise;
    if (test.op == Op::If) {
      return branch(args[0], branch(args[1], then, otherwise), branch(args[2], then, otherwise));
    }
    if (test.op == Op::Sequence) {
      return before_args(test, args.size() - 1, branch(args.back(), then, otherwise));
    }
    const bool negates = test.op == Op::Equal;
    if ((negates || test.op == Op::NotEqual) && args[1].op == Op::Number && args[1].number == 0) {
      return branch(args[0], negates ? otherwise : then, negates ? then : otherwise);
    }
    return before(test, then == otherwise ? then : join(test, then, otherwise));
  }

  Fact unknown_;
  std::map<uint32_t, Fact> at_labels_;
};

}  // namespace boardtap::compile::dataflow
