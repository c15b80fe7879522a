#include "lang/analysis/uses.h"

#include "lang/analysis/visit.h"

namespace boardtap::lang {
namespace {

void visit_value(const Expr& expr, bool is_used, const UseVisitor& visit);

void visit_variable(const Expr& expr, Access access, const UseVisitor& visit) {
  if (expr.is(ExprKind::Local, ExprKind::Global, ExprKind::Name)) {
    visit(expr, access);
  }
  for (const Expr& arg : expr.args) visit_value(arg, true, visit);
}

void visit_value(const Expr& expr, bool is_used, const UseVisitor& visit) {
  if (expr.kind == ExprKind::Conditional) {
    visit_value(expr.args[0], true, visit);
    visit_value(expr.args[1], is_used, visit);
    visit_value(expr.args[2], is_used, visit);
  } else if (is_assignment(expr)) {
    const bool is_plain = expr.kind == ExprKind::Sample ||
                          (expr.kind == ExprKind::Assign && expr.op == Operator::None);
    const Access change = is_used ? Access::ReadWrite : Access::Update;
    visit_variable(expr.args[0], is_plain ? Access::Write : change, visit);
    if (expr.args.size() > 1) visit_value(expr.args[1], true, visit);
  } else {
    visit_variable(expr, Access::Read, visit);
  }
}

}  // namespace

void each_own_use(const Stmt& stmt, const UseVisitor& visit) {
  for (size_t index = 0; index < stmt.exprs.size(); ++index) {
    const Expr& expr = stmt.exprs[index];
    if (stmt.kind == StmtKind::Try || (stmt.kind == StmtKind::Foreach && index >= 2)) {
      visit_variable(expr, Access::Write, visit);
    } else if (stmt.kind == StmtKind::Delete) {
      visit_variable(expr, Access::Delete, visit);
    } else {
      const bool is_discarded =
          stmt.kind == StmtKind::Expression || (stmt.kind == StmtKind::Loop && index != 1);
      visit_value(expr, !is_discarded, visit);
    }
  }
}

void each_use(const Stmt& code, const UseVisitor& visit) {
  each_stmt(code, [&](const Stmt& stmt) { each_own_use(stmt, visit); });
}

}  // namespace boardtap::lang
