#include "compile/lower/syntax.h"

#include "lang/analysis/build.h"
#include "lang/analysis/uses.h"

namespace boardtap::compile::lowering {

Expr register_expression(uint32_t number, const lang::Location& location) {
  return {.kind = ExprKind::Intrinsic,
          .type = wire::Type::Long,
          .index = static_cast<uint32_t>(wire::Intrinsic::Register),
          .args = {lang::build::number(number, location)},
          .location = location};
}

const Stmt& unwrapped(const Stmt& stmt) {
  return stmt.kind == StmtKind::Block && stmt.body.size() == 1 ? unwrapped(stmt.body[0]) : stmt;
}

bool writes_local(const Stmt& stmt, uint32_t local) {
  bool found = false;
  lang::each_use(stmt, [&](const Expr& variable, lang::Access access) {
    found |=
        variable.kind == ExprKind::Local && variable.index == local && access != lang::Access::Read;
  });
  return found;
}

int64_t max_trip_count(const Stmt& loop) {
  const Expr& start = loop.exprs[0];
  const Expr& step = loop.exprs[2];
  if (start.kind != ExprKind::Assign || start.op != Operator::None) return 0;
  const Expr& counter = start.args[0];
  const auto sets_counter = [&](const Expr& expr) {
    return lang::is_assignment(expr) && same_expression(expr.args[0], counter);
  };
  const Expr* test = &loop.exprs[1];
  while (test->kind == ExprKind::Binary && test->op == Operator::And) test = test->args.data();
  if (counter.kind != ExprKind::Local || start.args[1].kind != ExprKind::Number ||
      test->kind != ExprKind::Binary || test->op != Operator::Less ||
      !same_expression(test->args[0], counter) || test->args[1].kind != ExprKind::Number ||
      step.kind == ExprKind::Assign || step.op != Operator::Add || !sets_counter(step) ||
      contains(loop.exprs[1], sets_counter) || writes_local(loop.body[0], counter.index)) {
    return 0;
  }
  const int64_t from = start.args[1].number;
  const int64_t to = test->args[1].number;
  return from >= 0 && to >= from && to < INT32_MAX ? to - from + 1 : 0;
}

bool same_expression(const Expr& a, const Expr& b) {
  return a.kind == b.kind && a.op == b.op && a.index == b.index && a.number == b.number &&
         a.text == b.text && a.module == b.module &&
         std::ranges::equal(a.args, b.args, same_expression);
}

const Expr& chain_root(const Expr& expr) {
  const bool is_step = expr.is(ExprKind::Member, ExprKind::Element, ExprKind::AddressOf);
  return is_step ? chain_root(expr.args[0]) : expr;
}

}  // namespace boardtap::compile::lowering
