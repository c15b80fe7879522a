// Lowers assignments. The keys come first, then the right side, and only then is the variable read.
#include "compile/lower/body.h"
#include "compile/lower/nodes.h"

namespace boardtap::compile::lowering {

Typed BodyLowering::assignment(const Expr& expr, bool is_used) {
  const bool is_plain =
      expr.kind == ExprKind::Sample || (expr.kind == ExprKind::Assign && expr.op == Operator::None);
  return is_plain ? plain_assignment(expr, is_used) : Typed{update(expr, is_used)};
}

// = and <<<
Typed BodyLowering::plain_assignment(const Expr& expr, bool is_used) {
  const Expr& variable = expr.args[0];
  Nodes args = keys(variable);
  Typed right = typed(expr.args[1]);
  args.push_back(std::move(right.node));
  if (variable.kind == ExprKind::Local) {
    infer(frame_->variables[variable.index].inferred, right.pointer);
  }

  Nodes steps;
  Node result = ir::nothing();
  if (is_used) {
    make_repeatable(args, steps);
    result = args.back();
  }
  steps.push_back(expr.kind == ExprKind::Sample
                      ? on_global(Op::Sample, Type::Void, variable, std::move(args))
                      : store(variable, std::move(args)));
  return {after(std::move(steps), std::move(result)), right.pointer};
}

// ++, -- and the likes of +=
Node BodyLowering::update(const Expr& expr, bool is_used) {
  const Expr& variable = expr.args[0];
  Nodes args = keys(variable);
  Node right = expr.kind == ExprKind::Assign ? value(expr.args[1]) : ir::number(1);

  const bool accumulates = expr.op == Operator::Add || expr.op == Operator::Subtract;
  if (variable.kind == ExprKind::Global && accumulates && !is_used) {
    if (expr.op == Operator::Subtract) right = combine(expr.op, ir::number(0), std::move(right));
    args.push_back(std::move(right));
    return on_global(Op::Increase, Type::Void, variable, std::move(args));
  }

  Nodes steps;
  args.push_back(std::move(right));
  make_repeatable(args, steps);
  right = std::move(args.back());
  args.pop_back();

  Node result = ir::nothing();
  Node old = load(variable, args);
  if (is_used && expr.kind == ExprKind::Postfix) result = old = saved(std::move(old), steps);
  Node updated = placed(combine(expr.op, std::move(old), std::move(right)), expr.location);
  if (is_used && expr.kind != ExprKind::Postfix)
    result = updated = saved(std::move(updated), steps);
  args.push_back(std::move(updated));
  steps.push_back(store(variable, std::move(args)));
  return after(std::move(steps), std::move(result));
}

Node BodyLowering::load(const Expr& variable, Nodes its_keys) {
  if (variable.kind == ExprKind::Local) return frame_->variables[variable.index].read;
  const Type type = unit_.program().globals[variable.index].type;
  return on_global(Op::Load, type, variable, std::move(its_keys));
}

Node BodyLowering::store(const Expr& variable, Nodes keys_and_value) {
  if (variable.kind == ExprKind::Global) {
    return on_global(Op::Store, Type::Void, variable, std::move(keys_and_value));
  }
  const uint32_t local = frame_->variables[variable.index].read.index;
  return placed(ir::set_local(local, std::move(keys_and_value.back())), variable.location);
}

// One type must hold for all the values that a variable is given, since any may reach a use.
void BodyLowering::infer(Inferred& inferred, const std::optional<PointerType>& pointer) {
  if (!pointer) return;
  if (!inferred.pointer) inferred.pointer = pointer;
  if (!inferred.pointer->same_as(*pointer, unit_.kernel())) inferred.is_mixed = true;
  if (inferred.is_mixed && inferred.followed) {
    fail(*inferred.followed, "this variable is given pointers of different types",
         {"use one variable for each type, or say which is meant with @cast(VALUE, \"TYPE\")"});
  }
}

}  // namespace boardtap::compile::lowering
