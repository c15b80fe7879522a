// Refuses a change to an array inside a foreach over it, whether direct or through calls.
#include <fmt/core.h>

#include <map>

#include "lang/analysis/call_graph.h"
#include "lang/analysis/uses.h"
#include "lang/analysis/visit.h"
#include "lang/passes/passes.h"

namespace boardtap::lang {
namespace {

// Each array that is walked takes one search of the call graph, and this bounds their product.
constexpr size_t kMaxWork = 20'000'000;

bool changes_global(const Expr& variable, Access access) {
  return variable.kind == ExprKind::Global && access != Access::Read;
}

[[noreturn]] void fail(const Expr& culprit, const Expr& array) {
  const std::string name = in_quotes(array.text);
  throw ScriptError(culprit.location,
                    culprit.kind == ExprKind::Call
                        ? fmt::format("this call changes {} inside a foreach over it", name)
                        : fmt::format("{} is changed inside a foreach over it", name),
                    {note_at(array.location, "the loop is here"),
                     "collect the changes in another array, and make them after the loop"});
}

class ForeachChecker {
 public:
  void statement(const Stmt& stmt) {
    if (!open_.empty()) look_at(stmt);
    const bool opens = stmt.kind == StmtKind::Foreach &&
                       stmt.foreach_array().kind == ExprKind::Global &&
                       open_.emplace(stmt.foreach_array().index, &stmt.foreach_array()).second;
    const size_t first_call = calls_.size();
    for (const Stmt& part : stmt.body) statement(part);
    if (!opens) return;
    const Expr& array = stmt.foreach_array();
    open_.erase(array.index);
    if (calls_.size() > first_call)
      loops_[array.index].push_back({&array, first_call, calls_.size()});
  }

  void check_calls(const std::vector<Function>& functions) const {
    const Graph callers = callers_of(functions);
    std::map<uint32_t, std::vector<uint32_t>> writers;
    for (uint32_t index = 0; index < functions.size(); ++index) {
      each_use(functions[index].body.code, [&](const Expr& variable, Access access) {
        if (changes_global(variable, access)) writers[variable.index].push_back(index);
      });
    }
    size_t graph_size = 0;
    for (const std::vector<uint32_t>& each : callers) graph_size += 1 + each.size();
    size_t work = 0;
    for (const auto& [global, loops] : loops_) {
      if (!writers.contains(global)) continue;
      work += graph_size;
      if (work > kMaxWork) {
        throw ScriptError(
            loops[0].array->location,
            "the script has too many arrays and functions to check its foreach loops");
      }
      const std::vector<bool> changes = reachable(callers, writers[global]);
      for (const Loop& loop : loops) {
        for (size_t call = loop.first_call; call < loop.end_call; ++call) {
          if (changes[calls_[call]->index]) fail(*calls_[call], *loop.array);
        }
      }
    }
  }

 private:
  struct Loop {
    const Expr* array;
    size_t first_call;
    size_t end_call;
  };

  void look_at(const Stmt& stmt) {
    each_own_use(stmt, [&](const Expr& variable, Access access) {
      if (!changes_global(variable, access)) return;
      if (const auto loop = open_.find(variable.index); loop != open_.end()) {
        fail(variable, *loop->second);
      }
    });
    each_own_expr(stmt, [&](const Expr& expr) {
      if (expr.kind == ExprKind::Call) calls_.push_back(&expr);
    });
  }

  std::map<uint32_t, const Expr*> open_;  // The arrays being walked, by their numbers.
  std::vector<const Expr*> calls_;        // Those inside any loop.
  std::map<uint32_t, std::vector<Loop>> loops_;
};

}  // namespace

void check_foreach(Program& program, const PassContext&) {
  ForeachChecker checker;
  each_body(program, [&](const Body& body) { checker.statement(body.code); });
  checker.check_calls(program.functions);
}

}  // namespace boardtap::lang
