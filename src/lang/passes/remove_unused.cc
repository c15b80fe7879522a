// Drops the functions, globals and locals that no handler reaches, and numbers the rest anew.
#include <algorithm>
#include <utility>

#include "base/graph.h"
#include "lang/analysis/visit.h"
#include "lang/passes/passes.h"

namespace boardtap::lang {
namespace {

// Gives the new number of each item that stays.
template <class T>
std::vector<uint32_t> keep(std::vector<T>& items, const std::vector<bool>& stays) {
  std::vector<uint32_t> numbers(items.size());
  std::vector<T> kept;
  for (size_t index = 0; index < items.size(); ++index) {
    numbers[index] = static_cast<uint32_t>(kept.size());
    if (stays[index]) kept.push_back(std::move(items[index]));
  }
  items = std::move(kept);
  return numbers;
}

void mark(const Body& body, ExprKind kind, std::vector<bool>& is_used) {
  each_expr(body.code, [&](const Expr& expr) {
    if (expr.kind == kind) is_used[expr.index] = true;
  });
}

void renumber(Body& body, ExprKind kind, const std::vector<uint32_t>& numbers) {
  each_expr(body.code, [&](Expr& expr) {
    if (expr.kind == kind) expr.index = numbers[expr.index];
  });
}

void add_callees(const Body& body, std::vector<uint32_t>& callees) {
  each_expr(body.code, [&](const Expr& expr) {
    if (expr.kind == ExprKind::Call) callees.push_back(expr.index);
  });
}

void prune_functions(Program& program) {
  Graph callees;
  for (const Function& function : program.functions) {
    add_callees(function.body, callees.emplace_back());
  }
  std::vector<uint32_t> called;
  for (const Handler& handler : program.handlers) add_callees(handler.body, called);
  const std::vector<uint32_t> numbers = keep(program.functions, reachable(callees, called));
  each_body(program, [&](Body& body) { renumber(body, ExprKind::Call, numbers); });
}

void prune_globals(Program& program) {
  std::vector<bool> is_used(program.globals.size());
  each_body(program, [&](const Body& body) { mark(body, ExprKind::Global, is_used); });
  const std::vector<uint32_t> numbers = keep(program.globals, is_used);
  each_body(program, [&](Body& body) { renumber(body, ExprKind::Global, numbers); });
}

void prune_locals(Body& body, uint32_t parameters) {
  std::vector<bool> is_used(body.locals.size());
  std::fill_n(is_used.begin(), parameters, true);
  mark(body, ExprKind::Local, is_used);
  renumber(body, ExprKind::Local, keep(body.locals, is_used));
}

}  // namespace

void remove_unused(Program& program, const PassContext&) {
  prune_functions(program);
  prune_globals(program);
  for (Function& function : program.functions) prune_locals(function.body, function.parameters);
  for (Handler& handler : program.handlers) prune_locals(handler.body, 0);
}

}  // namespace boardtap::lang
