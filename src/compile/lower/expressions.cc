// Lowers operators and reads of variables.
#include <stdexcept>

#include "compile/lower/body.h"
#include "compile/lower/nodes.h"
#include "lang/analysis/uses.h"

namespace boardtap::compile::lowering {

namespace {

// 0 or 1: whether `node` is true, or with `negated` whether it is false.
Node truth_of(Node node, bool negated = false) {
  if (const auto truth = known_truth(node)) {
    return after_condition(std::move(node), ir::number(*truth != negated ? 1 : 0));
  }
  const bool is_boolean = is_comparison(node.op) || node.is(Op::Match, Op::Has);
  if (is_boolean && !negated) return node;
  return combine(negated ? Operator::Equal : Operator::NotEqual, std::move(node), ir::number(0));
}

}  // namespace

Typed BodyLowering::typed(const Expr& expr) {
  const auto level = unit_.nest(blamed(expr.location));
  Typed result;
  if (expr.is(ExprKind::Local)) {
    const Variable& variable = frame_->variables[expr.index];
    result.node = variable.read;
    if (!variable.inferred.is_mixed) result.pointer = variable.inferred.pointer;
  } else if (expr.is(ExprKind::Conditional)) {
    result = conditional(expr);
  } else if (lang::is_assignment(expr)) {
    result = assignment(expr, true);
  } else if (expr.is(ExprKind::Call)) {
    result = call(expr);
  } else if (expr.is(ExprKind::Intrinsic)) {
    result = intrinsic(expr);
  } else if (expr.is_probed_data() || expr.is(ExprKind::AddressOf)) {
    result = context(expr);
  } else if (expr.is(ExprKind::Entry)) {
    result = at_entry(expr.args[0], expr.location);
  } else if (expr.is(ExprKind::ChooseDefined)) {
    result = typed(expr.args[why_unresolved(expr.args[0]) ? 1 : 0]);
  } else {
    result.node = operation(expr);
  }
  result.node = placed(std::move(result.node), expr.location);
  return result;
}

// An expression whose value is unused.
Node BodyLowering::effect(const Expr& expr) {
  if (expr.is_any()) return ir::nothing();
  if (lang::is_assignment(expr)) return assignment(expr, false).node;
  if (expr.is(ExprKind::Conditional)) {
    return branch(expr.args[0], [&](bool truth) { return effect(expr.args[truth ? 1 : 2]); });
  }
  Node node = value(expr);
  return node.type == Type::Void ? node : ir::statements(std::move(node));
}

BodyLowering::Nodes BodyLowering::values(std::span<const Expr> exprs) {
  Nodes nodes;
  for (const Expr& expr : exprs) nodes.push_back(value(expr));
  return nodes;
}

// The expressions that never have a C type.
Node BodyLowering::operation(const Expr& expr) {
  const bool prints = expr.type == Type::Void;
  switch (expr.kind) {
    case ExprKind::Number:
      return ir::number(expr.number);
    case ExprKind::String:
      return unit_.string(expr.text);
    case ExprKind::Any:
      return ir::make(Op::Any, Type::Void);
    case ExprKind::Global:
      return load(expr, keys(expr));
    case ExprKind::Unary:
      return unary(expr);
    case ExprKind::Binary: {
      if (expr.op == Operator::And || expr.op == Operator::Or) return logical(expr);
      Node left = value(expr.args[0]);
      return combine(expr.op, std::move(left), value(expr.args[1]));
    }
    case ExprKind::Match: {
      Node match = node_with(Op::Match, Type::Long, unit_.pattern(expr.text), values(expr.args));
      return truth_of(placed(std::move(match), expr.location), expr.op == Operator::Not);
    }
    case ExprKind::In:
      return on_global(Op::Has, Type::Long, expr.args[0], keys(expr.args[0]));
    case ExprKind::Print:
      return print(expr);
    case ExprKind::PrintHistogram:
      return on_histogram(prints ? Op::PrintHistogram : Op::FormatHistogram, expr.type,
                          expr.args[0], keys(expr.args[0].args[0]));
    case ExprKind::Extract: {
      Node node = node_with(Op::Extract, Type::Long, expr.args[0].index, keys(expr.args[0]));
      node.number = expr.index;
      return node;
    }
    case ExprKind::Bucket: {
      Nodes args = keys(expr.args[0].args[0]);
      args.push_back(value(expr.args[1]));
      return on_histogram(Op::Bucket, Type::Long, expr.args[0], std::move(args));
    }
    case ExprKind::Defined: {
      const auto reason = why_unresolved(expr.args[0]);
      return ir::number(!reason || *reason == Reason::NotANumber ? 1 : 0);
    }
    case ExprKind::Dereference:
      return ir::read_number(value(expr.args[0]), expr.number, expr.text == "@uderef");
    case ExprKind::Register:
      return register_value(expr);
    case ExprKind::ContextText:
      return context_text(expr);
    case ExprKind::Pretty:
      return pretty(expr);
    default:
      throw std::logic_error("an expression with no value reached the lowering");
  }
}

Node BodyLowering::unary(const Expr& expr) {
  Node operand = value(expr.args[0]);
  switch (expr.op) {
    case Operator::Negate:
      return combine(Operator::Subtract, ir::number(0), std::move(operand));
    case Operator::Complement:
      return combine(Operator::BitXor, std::move(operand), ir::number(-1));
    case Operator::Not:
      return truth_of(std::move(operand), true);
    default:
      return operand;
  }
}

Node BodyLowering::logical(const Expr& expr) {
  // A true side settles ||, and a false one &&.
  const bool settling = expr.op == Operator::Or;
  const Node settled = ir::number(settling ? 1 : 0);
  Node left = value(expr.args[0]);
  if (const auto truth = known_truth(left)) {
    return after_condition(std::move(left),
                           *truth == settling ? settled : truth_of(value(expr.args[1])));
  }
  Node right = truth_of(value(expr.args[1]));
  const bool always_settled = known_truth(right) == settling;
  Node choice = settling ? ir::choice(std::move(left), settled, std::move(right))
                         : ir::choice(std::move(left), std::move(right), settled);
  return always_settled ? after_condition(std::move(choice), settled) : choice;
}

Typed BodyLowering::conditional(const Expr& expr) {
  Node condition = value(expr.args[0]);
  if (const auto truth = known_truth(condition)) {
    Typed taken = typed(expr.args[*truth ? 1 : 2]);
    return {after_condition(std::move(condition), std::move(taken.node)), taken.pointer};
  }
  Typed then = typed(expr.args[1]);
  Typed otherwise = typed(expr.args[2]);
  Inferred inferred;
  infer(inferred, then.pointer);
  infer(inferred, otherwise.pointer);
  return {ir::make(Op::If, expr.type, std::move(condition), std::move(then.node),
                   std::move(otherwise.node)),
          inferred.is_mixed ? std::nullopt : inferred.pointer};
}

// A whole array stands for a wildcard in every key.
BodyLowering::Nodes BodyLowering::keys(const Expr& global) {
  Nodes nodes = values(global.args);
  if (global.kind == ExprKind::Global) {
    nodes.resize(unit_.program().globals[global.index].keys.size(), ir::make(Op::Any, Type::Void));
  }
  return nodes;
}

Node BodyLowering::on_global(Op op, Type type, const Expr& global, Nodes args) {
  return placed(node_with(op, type, global.index, std::move(args)), global.location);
}

Node BodyLowering::on_histogram(Op op, Type type, const Expr& histogram, Nodes args) {
  Node node = on_global(op, type, histogram.args[0], std::move(args));
  node.number = histogram.index;
  return node;
}

}  // namespace boardtap::compile::lowering
