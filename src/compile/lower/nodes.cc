#include "compile/lower/nodes.h"

#include <utility>

#include "compile/ir/build.h"
#include "compile/ir/fold.h"
#include "probes/user_place.h"

namespace boardtap::compile::lowering {
namespace {

void append(std::vector<Node>& statements, Node node) {
  if (node.op != Op::Sequence || node.type != Type::Void) {
    statements.push_back(std::move(node));
    return;
  }
  for (Node& part : node.args) statements.push_back(std::move(part));
}

std::vector<Node> flattened(std::vector<Node> statements) {
  std::vector<Node> flat;
  for (Node& statement : statements) append(flat, std::move(statement));
  return flat;
}

}  // namespace

Node node_with(Op op, Type type, uint32_t index, std::vector<Node> args) {
  return {.op = op, .type = type, .args = std::move(args), .index = index};
}

Node after(std::vector<Node> setup, Node last) {
  setup = flattened(std::move(setup));
  if (setup.empty()) return last;
  const Type type = last.type;
  append(setup, std::move(last));
  return node_with(Op::Sequence, type, 0, std::move(setup));
}

Node in_order(std::vector<Node> statements) {
  return node_with(Op::Sequence, Type::Void, 0, flattened(std::move(statements)));
}

Node leavable(uint32_t label, Node body) {
  drop_final_leaves(body, label);
  const bool is_left = ir::any_of(
      body, [&](const Node& node) { return node.op == Op::Leave && node.index == label; });
  return is_left ? ir::block(label, std::move(body)) : body;
}

Node only_in_process(const probes::Site& site, Node body) {
  if (!site.user || site.user->wire.pid == 0) return body;
  return ir::when(
      ir::binary(Op::Equal, ir::intrinsic(Intrinsic::Pid), ir::number(site.user->wire.pid)),
      std::move(body));
}

Node combine(Operator op, Node a, Node b) {
  const auto operation = operator_cast<Op>(op);
  if (a.op == Op::Number && b.op == Op::Number) {
    if (const auto result = calculate(operation, a.number, b.number)) return ir::number(*result);
  }
  const Type type = operation == Op::Concat ? Type::String : Type::Long;
  return ir::make(operation, type, std::move(a), std::move(b));
}

std::optional<bool> known_truth(const Node& condition) {
  if (condition.op == Op::Number) return condition.number != 0;
  if (condition.op == Op::Sequence) return known_truth(condition.args.back());
  return std::nullopt;
}

Node after_condition(Node condition, Node last) {
  std::vector<Node> effects;
  if (condition.op != Op::Number) effects.push_back(std::move(condition));
  return after(std::move(effects), std::move(last));
}

bool is_fixed(const Node& node) {
  return node.is(Op::Number, Op::String) ||
         (ir::has_purity(node, wire::Purity::Context) && !node.is(Intrinsic::Now));
}

}  // namespace boardtap::compile::lowering
