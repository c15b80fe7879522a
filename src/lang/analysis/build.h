// Makes the pieces of the code that the front end writes itself.
#pragma once

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "lang/tree.h"

namespace boardtap::lang::build {

// Unlike a list in braces, this moves its items.
template <class T, class... More>
std::vector<T> list(T first, More... more) {
  std::vector<T> items;
  items.push_back(std::move(first));
  (items.push_back(std::move(more)), ...);
  return items;
}

inline Expr number(int64_t value, const Location& location) {
  return {.kind = ExprKind::Number, .type = Type::Long, .number = value, .location = location};
}

inline Expr string(std::string text, const Location& location) {
  return {.kind = ExprKind::String,
          .type = Type::String,
          .text = std::move(text),
          .location = location};
}

inline Stmt evaluate(Expr expr) {
  const Location location = expr.location;
  return {.kind = StmtKind::Expression, .exprs = list(std::move(expr)), .location = location};
}

inline Stmt assign(Expr variable, Expr value) {
  const Location location = variable.location;
  return evaluate({.kind = ExprKind::Assign,
                   .args = list(std::move(variable), std::move(value)),
                   .location = location});
}

inline Stmt choose(Expr condition, Stmt then, Stmt otherwise = {}) {
  const Location location = condition.location;
  return {.kind = StmtKind::If,
          .exprs = list(std::move(condition)),
          .body = list(std::move(then), std::move(otherwise)),
          .location = location};
}

}  // namespace boardtap::lang::build
