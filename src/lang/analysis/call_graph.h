// Which of a program's functions call which.
#pragma once

#include "base/graph.h"
#include "lang/analysis/visit.h"

namespace boardtap::lang {

// Leads from each function to those that call it.
inline Graph callers_of(const std::vector<Function>& functions) {
  Graph callers(functions.size());
  for (uint32_t index = 0; index < functions.size(); ++index) {
    each_expr(functions[index].body.code, [&](const Expr& expr) {
      if (expr.kind != ExprKind::Call) return;
      std::vector<uint32_t>& known = callers[expr.index];
      if (known.empty() || known.back() != index) known.push_back(index);
    });
  }
  return callers;
}

}  // namespace boardtap::lang
