// Tells scalars from arrays and values from statistics, by how each global is used. A statistic
// gets the type Stat, and an array a Void for each of its keys. All uses of a global must agree.
#include <fmt/core.h>

#include <optional>
#include <span>

#include "lang/analysis/visit.h"
#include "lang/passes/passes.h"
#include "wire/plan/bytecode.h"

namespace boardtap::lang {
namespace {

std::string with_keys(size_t count) {
  if (count == 0) return "with no keys";
  return fmt::format("with {} key{}", count, count == 1 ? "" : "s");
}

class Kinds {
 public:
  explicit Kinds(std::vector<Global>& globals)
      : globals_(globals), shaped_(globals.size()), filled_(globals.size()) {}

  void statement(const Stmt& stmt) {
    std::span<const Expr> rest = stmt.exprs;
    if (stmt.kind == StmtKind::Foreach) {
      foreach_statement(stmt);
      rest = rest.subspan(1);
    } else if (stmt.kind == StmtKind::Delete && rest[0].kind == ExprKind::Global) {
      if (!rest[0].args.empty()) entry(rest[0]);
      return;
    }
    values(rest);
  }

 private:
  void foreach_statement(const Stmt& stmt) {
    const Expr& array = stmt.foreach_array();
    const size_t keys = stmt.foreach_keys().size();
    if (array.kind == ExprKind::Histogram) {
      if (keys == 1) return value(array);
      throw ScriptError(stmt.foreach_keys()[1].location,
                        "a histogram has one key, the number of the bucket");
    }
    shape(array, keys);
    if (!array.args.empty()) entry(array);
    if (stmt.sort.names_extractor) fill(array, true);
    if (!stmt.foreach_value().is_any()) fill(array, false);
  }

  void values(std::span<const Expr> exprs) {
    for (const Expr& expr : exprs) value(expr);
  }

  void value(const Expr& expr) {
    switch (expr.kind) {
      case ExprKind::Global:
        fill(expr, false);
        return entry(expr);
      case ExprKind::In:
        return entry(expr.args[0]);
      case ExprKind::Sample:
      case ExprKind::Extract:
      case ExprKind::Histogram:
        fill(expr.args[0], true);
        entry(expr.args[0]);
        return values(std::span(expr.args).subspan(1));
      default:
        values(expr.args);
    }
  }

  void entry(const Expr& use) {
    shape(use, use.args.size());
    values(use.args);
  }

  void shape(const Expr& use, size_t keys) {
    Global& global = globals_[use.index];
    wire::Global& description = global.description;
    const auto fail = [&](const Location& other, const std::string& why) {
      throw ScriptError(use.location,
                        fmt::format("{} is used here {}", in_quotes(use.text), with_keys(keys)),
                        {note_at(other, why)});
    };
    if (const std::optional<Location>& first = shaped_[use.index]) {
      if (keys == description.keys.size()) return;
      fail(*first, "but here " + with_keys(description.keys.size()));
    }
    if (keys > wire::kMaxKeys) {
      throw ScriptError(use.location, fmt::format("an array has at most {} keys", wire::kMaxKeys));
    }
    if (keys == 0 && (description.capacity != 0 || description.wraps)) {
      fail(global.location, "but it is declared as an array");
    }
    if (keys > 0 && has_initial_value(description)) {
      fail(global.location, "but it is declared with one value");
    }
    shaped_[use.index] = use.location;
    description.keys.assign(keys, Type::Void);
  }

  void fill(const Expr& use, bool as_statistic) {
    Global& global = globals_[use.index];
    std::optional<Location>& first = filled_[use.index];
    if (!first) {
      const bool is_declared = has_initial_value(global.description);
      first = is_declared ? global.location : use.location;
      if (as_statistic && !is_declared) global.description.type = Type::Stat;
    }
    if (as_statistic == (global.description.type == Type::Stat)) return;
    const char* const kinds[] = {"a plain value", "a statistic"};
    throw ScriptError(
        use.location,
        fmt::format("{} is used here as {}", in_quotes(use.text), kinds[as_statistic]),
        {note_at(first.value_or(use.location), fmt::format("but here as {}", kinds[!as_statistic])),
         "a statistic is updated with <<<, and read with @count, @sum, @min, @max, @avg or a "
         "histogram"});
  }

  static bool has_initial_value(const wire::Global& description) {
    return description.type == Type::Long || description.type == Type::String;
  }

  std::vector<Global>& globals_;
  std::vector<std::optional<Location>> shaped_;  // The use that settled the number of keys.
  std::vector<std::optional<Location>> filled_;  // The one that settled whether it is a statistic.
};

}  // namespace

void classify_globals(Program& program, const PassContext&) {
  Kinds kinds(program.globals);
  each_body(program, [&](const Body& body) {
    each_stmt(body.code, [&](const Stmt& stmt) { kinds.statement(stmt); });
  });
}

}  // namespace boardtap::lang
