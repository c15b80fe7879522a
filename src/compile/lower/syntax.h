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
bool contains(const Expr& expr, const Test& test) {
  return test(expr) ||
         std::ranges::any_of(expr.args, [&](const auto& arg) { return contains(arg, test); });
}

// What __register(NUMBER) would be, if it stood at `location`.
Expr register_expression(uint32_t number, const lang::Location& location);

// The statement inside any blocks that hold nothing else.
const Stmt& unwrapped(const Stmt& stmt);

bool writes_local(const Stmt& stmt, uint32_t local);

// For `for (i = A; i < B && ...; i++)`, how often the condition is tested at most. Otherwise 0.
int64_t max_trip_count(const Stmt& loop);

// Whether both are written alike, wherever they stand.
bool same_expression(const Expr& a, const Expr& b);

// What a chain of ->, [] and & starts from.
const Expr& chain_root(const Expr& expr);

}  // namespace boardtap::compile::lowering
