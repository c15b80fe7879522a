// Visits the parts of a tree or a program, outermost first. Each takes const or mutable trees.
#pragma once

#include "lang/program.h"
#include "lang/tree.h"

namespace boardtap::lang {

template <class E, class Visit>
void each_part(E& expr, const Visit& visit) {
  visit(expr);
  for (auto& arg : expr.args) each_part(arg, visit);
}

template <class S, class Visit>
void each_stmt(S& stmt, const Visit& visit) {
  visit(stmt);
  for (auto& part : stmt.body) each_stmt(part, visit);
}

// Without the statements inside it.
template <class S, class Visit>
void each_own_expr(S& stmt, const Visit& visit) {
  for (auto& expr : stmt.exprs) each_part(expr, visit);
}

template <class S, class Visit>
void each_expr(S& code, const Visit& visit) {
  each_stmt(code, [&](auto& stmt) { each_own_expr(stmt, visit); });
}

template <class P, class Visit>
void each_body(P& program, const Visit& visit) {
  for (auto& function : program.functions) visit(function.body);
  for (auto& handler : program.handlers) visit(handler.body);
}

}  // namespace boardtap::lang
