// Drops the statements that change nothing but locals that are never read.
//
// As in SystemTap, a read that could fail is no reason to keep a statement. Here it is one inside a
// try block, where the failure may be the very thing that the script is after.
#include <fmt/core.h>

#include <optional>
#include <set>
#include <tuple>
#include <utility>

#include "lang/analysis/call_graph.h"
#include "lang/analysis/uses.h"
#include "lang/analysis/visit.h"
#include "lang/passes/passes.h"

namespace boardtap::lang {
namespace {

// What the statement's own expressions do, apart from calling functions and setting locals.
bool has_direct_effect(const Stmt& stmt, bool errors_count) {
  bool found = false;
  each_own_use(stmt, [&](const Expr& variable, Access access) {
    found = found || (variable.kind == ExprKind::Global && access != Access::Read);
  });
  each_own_expr(stmt, [&](const Expr& expr) {
    if (expr.kind == ExprKind::Intrinsic) {
      const auto id = static_cast<wire::Intrinsic>(expr.index);
      found = found || (wire::info(id).purity == wire::Purity::Effect &&
                        (errors_count || id != wire::Intrinsic::Error));
      found = found || (id == wire::Intrinsic::Refuse && errors_count);
    }
    const bool is_print = expr.is(ExprKind::Print, ExprKind::PrintHistogram);
    found = found || expr.kind == ExprKind::Match || (is_print && expr.type == Type::Void);
  });
  return found;
}

std::vector<bool> functions_with_effects(const std::vector<Function>& functions) {
  std::vector<uint32_t> direct;
  for (uint32_t index = 0; index < functions.size(); ++index) {
    const Function& function = functions[index];
    // A library function that gives a value raises an error only where a read would fail.
    const bool errors_count = function.result == Type::Void || !function.location.in_library();
    each_stmt(function.body.code, [&](const Stmt& stmt) {
      if (has_direct_effect(stmt, errors_count)) direct.push_back(index);
    });
  }
  return reachable(callers_of(functions), std::move(direct));
}

// The same text may be in many handlers, and deserves a warning only if all of them drop it.
class DeadCodeWarnings {
 public:
  void dropped(const Location& location, std::string message) {
    if (!location.in_library() && seen_.insert(key(location)).second) {
      dropped_.emplace_back(location, std::move(message));
    }
  }
  void kept(const Location& location) { kept_.insert(key(location)); }

  void report(Warner& warner) const {
    for (const auto& [location, message] : dropped_) {
      if (!kept_.contains(key(location))) warner.warn(location, message);
    }
  }

 private:
  using Key = std::tuple<const Source*, uint32_t, const Expansion*>;
  static Key key(const Location& at) { return {at.source, at.offset, at.expansion}; }

  std::vector<std::pair<Location, std::string>> dropped_;
  std::set<Key> seen_;
  std::set<Key> kept_;
};

// The graph's nodes are the locals, then the statements. Each leads to what it needs.
class MarkAndSweep {
 public:
  MarkAndSweep(const Program& program, const std::vector<bool>& has_effect,
               DeadCodeWarnings& warnings)
      : program_(program), has_effect_(has_effect), warnings_(warnings) {}

  void run(Body& body) {
    needs_.resize(body.locals.size());
    add(body.code, std::nullopt);
    is_needed_ = reachable(needs_, roots_);
    next_ = static_cast<uint32_t>(body.locals.size());
    sweep(body.code);
  }

 private:
  uint32_t add(const Stmt& stmt, std::optional<uint32_t> guard) {
    const auto node = static_cast<uint32_t>(needs_.size());
    needs_.emplace_back();
    if (must_stay(stmt)) roots_.push_back(node);
    if (guard) needs_[*guard].push_back(node);
    each_own_use(stmt, [&](const Expr& variable, Access access) {
      if (variable.kind != ExprKind::Local) return;
      if (access != Access::Read) needs_[variable.index].push_back(node);
      if (access != Access::Write) needs_[node].push_back(variable.index);
    });
    for (const Stmt& part : stmt.body) {
      const bool is_tried = stmt.kind == StmtKind::Try && &part == stmt.body.data();
      const uint32_t inner = add(part, is_tried ? node : guard);
      needs_[inner].push_back(node);
    }
    return node;
  }

  bool must_stay(const Stmt& stmt) const {
    const bool may_go = stmt.is(StmtKind::Block, StmtKind::Expression, StmtKind::If, StmtKind::Try,
                                StmtKind::Delete);
    bool stays = !may_go || has_direct_effect(stmt, true);
    each_own_expr(stmt, [&](const Expr& expr) {
      stays = stays || (expr.kind == ExprKind::Call && has_effect_[expr.index]);
    });
    return stays;
  }

  void sweep(Stmt& stmt) {
    const bool is_needed = is_needed_[next_++];
    if (stmt.kind == StmtKind::Expression) note_statement(stmt.exprs[0], is_needed);
    for (Expr& expr : stmt.exprs) strip(expr);
    for (Stmt& part : stmt.body) sweep(part);
    if (!is_needed) stmt = {.location = stmt.location};
    if (stmt.kind == StmtKind::Block) {
      std::erase_if(stmt.body, [](const Stmt& part) { return part.is_empty(); });
    }
  }

  void note_statement(const Expr& expr, bool is_needed) {
    if (is_assignment(expr)) return;
    // Such as asmlinkage(), which has work to do only on other CPUs.
    const bool is_formality = expr.kind == ExprKind::Call &&
                              program_.functions[expr.index].result == Type::Void &&
                              program_.functions[expr.index].location.in_library();
    if (is_needed) {
      warnings_.kept(expr.location);
    } else if (!is_formality) {
      warnings_.dropped(expr.location, "this has no effect, and is left out");
    }
  }

  // Leaves only the right side of an assignment that nothing reads.
  void strip(Expr& expr) {
    for (Expr& arg : expr.args) strip(arg);
    if (expr.kind != ExprKind::Assign || expr.op != Operator::None) return;
    const Expr& variable = expr.args[0];
    if (variable.kind != ExprKind::Local) return;
    if (is_needed_[variable.index]) return warnings_.kept(variable.location);
    const bool copies_argument = expr.args[1].location == variable.location;
    if (!copies_argument) {
      warnings_.dropped(variable.location,
                        fmt::format("the value of {} is never used, so this assignment is left out",
                                    in_quotes(variable.text)));
    }
    Expr value = std::move(expr.args[1]);
    expr = std::move(value);
  }

  const Program& program_;
  const std::vector<bool>& has_effect_;
  DeadCodeWarnings& warnings_;
  Graph needs_;
  std::vector<uint32_t> roots_;
  std::vector<bool> is_needed_;
  uint32_t next_ = 0;
};

}  // namespace

void eliminate_dead_code(Program& program, const PassContext& context) {
  const std::vector<bool> has_effect = functions_with_effects(program.functions);
  DeadCodeWarnings warnings;
  each_body(program, [&](Body& body) { MarkAndSweep(program, has_effect, warnings).run(body); });
  warnings.report(context.warner);
}

}  // namespace boardtap::lang
