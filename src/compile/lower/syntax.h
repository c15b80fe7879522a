// Questions that the lowering asks of the typed tree.
#pragma once

#include <algorithm>
#include <cstdint>

#include "lang/tree.h"

namespace boardtap::compile::lowering {

using lang::Expr;
using lang::ExprKind;
using lang::Operator;
using lang::Stmt;
using lang::StmtKind;

template <class Test>
bool contains(const lang::Expr& expr, const Test& test) {
  return test(expr) ||
         std::ranges::any_of(expr.args, [&](const auto& arg) { return contains(arg, test); });
}

template <class Test>
bool contains(const lang::Stmt& stmt, const Test& test) {
  const auto inside = [&](const auto& part) { return contains(part, test); };
  return std::ranges::any_of(stmt.exprs, inside) || std::ranges::any_of(stmt.body, inside);
}

bool is_shipped(const lang::Location& location);

// The statement inside any blocks that hold nothing else.
const lang::Stmt& unwrapped(const lang::Stmt& stmt);

bool writes_local(const lang::Stmt& stmt, uint32_t local);

// For `for (i = A; i < B && ...; i++)`, how often the condition is tested at most. Otherwise 0.
int64_t max_trip_count(const lang::Stmt& loop);

// Whether both are written alike, wherever they stand.
bool same_expression(const lang::Expr& a, const lang::Expr& b);

// What a chain of ->, [] and & starts from.
const lang::Expr& chain_root(const lang::Expr& expr);

}  // namespace boardtap::compile::lowering
