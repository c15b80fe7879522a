#include "lang/analysis/names.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "base/near_names.h"
#include "lang/analysis/build.h"
#include "lang/analysis/printing.h"
#include "lang/analysis/uses.h"
#include "lang/analysis/visit.h"
#include "lang/diagnostic.h"

namespace boardtap::lang {
namespace {

void refuse_wildcards(const Expr& variable) {
  for (const Expr& key : variable.args) {
    if (!key.is_any()) continue;
    throw ScriptError(key.location.source == nullptr ? variable.location : key.location,
                      "a * can stand for a key only with 'in', 'foreach' and 'delete'");
  }
}

void check_in_condition(const Expr& expr) {
  using enum ExprKind;
  if (expr.is(Number, String, Any, Global, Unary, Binary, Conditional, Match, In, Extract)) return;
  throw ScriptError(
      expr.location,
      expr.is(Local)
          ? in_quotes(expr.text) + " is not a global, so a probe's condition cannot read it"
          : "a probe's condition can only read globals, and may change nothing",
      {"for any other test, start the handler with: if (!(CONDITION)) next"});
}

}  // namespace

Expr NameResolver::add_parameter(const syntax::Parameter& parameter) {
  Expr local = add_local(parameter.name, parameter.location, parameter.type.value_or(Type::Void));
  parameters_[parameter.name] = local.index;
  return local;
}

Stmt NameResolver::resolve(Stmt code, const syntax::File& file, WriteTest is_written) {
  file_ = &file;
  is_written_ = std::move(is_written);
  statement(code);
  return code;
}

Expr NameResolver::resolve_condition(Expr condition, const syntax::File& file) {
  file_ = &file;
  value(condition);
  each_part(condition, check_in_condition);
  return condition;
}

void NameResolver::statement(Stmt& stmt) {
  switch (stmt.kind) {
    case StmtKind::Foreach:
      return foreach_statement(stmt);
    case StmtKind::Delete:
      return variable(stmt.exprs[0]);
    case StmtKind::Try:
      statement(stmt.body[0]);
      if (!stmt.exprs[0].is_any()) one_variable(stmt.exprs[0]);
      return statement(stmt.body[1]);
    default:
      values(stmt.exprs);
      for (Stmt& part : stmt.body) statement(part);
  }
}

void NameResolver::foreach_statement(Stmt& stmt) {
  if (stmt.foreach_array().kind == ExprKind::Histogram) {
    statistic(stmt.exprs[0].args[0]);
  } else {
    global(stmt.exprs[0], "array");
  }
  value(stmt.exprs[1]);

  // A loop sets only locals, so a global is copied from one in each iteration.
  Stmt iteration{.location = stmt.location};
  for (Expr& set : std::span(stmt.exprs).subspan(2)) {
    if (set.is_any()) continue;
    one_variable(set);
    if (set.kind == ExprKind::Local) continue;
    Expr local = add_local(set.text, set.location);
    iteration.body.push_back(build::assign(std::exchange(set, local), local));
  }
  statement(stmt.body[0]);
  if (iteration.body.empty()) return;
  iteration.body.push_back(std::move(stmt.body[0]));
  stmt.body[0] = std::move(iteration);
}

void NameResolver::value(Expr& expr) {
  if (file_text(expr)) return values(expr.args);
  if (is_assignment(expr)) {
    if (expr.kind == ExprKind::Sample) {
      statistic(expr.args[0]);
    } else {
      one_variable(expr.args[0]);
    }
    if (expr.args.size() > 1) value(expr.args[1]);
    return;
  }
  switch (expr.kind) {
    case ExprKind::Name:
      return read(expr);
    case ExprKind::Call:
      return call(expr);
    case ExprKind::In:
      return global(expr.args[0], "array");
    case ExprKind::Extract:
      return statistic(expr.args[0]);
    case ExprKind::Bucket:
      statistic(expr.args[0].args[0]);
      return value(expr.args[1]);
    case ExprKind::Histogram:
      throw ScriptError(expr.location, "a histogram is not a value",
                        {"print it by itself, as in print(@hist_log(s)), take a bucket with [], "
                         "or walk it with foreach"});
    case ExprKind::Defined:
    case ExprKind::ChooseDefined:
      return defined(expr);
    case ExprKind::ProbeWrite:
      return probe_write(expr);
    case ExprKind::Entry:
      return entry(expr);
    default:
      values(expr.args);
  }
}

void NameResolver::values(std::vector<Expr>& exprs) {
  for (Expr& expr : exprs) value(expr);
}

void NameResolver::call(Expr& expr) {
  if (std::ranges::find(kPrintFamily, expr.text) != kPrintFamily.end()) {
    reduce_print(expr);
    if (expr.kind == ExprKind::PrintHistogram) return statistic(expr.args[0].args[0]);
  } else if (!intrinsic(expr)) {
    expr.index = symbols_.function(expr, *file_);
  }
  values(expr.args);
}

bool NameResolver::intrinsic(Expr& expr) {
  if (!expr.location.is_shipped()) return false;
  const auto* found = std::ranges::find(wire::kIntrinsics, expr.text, &wire::IntrinsicInfo::name);
  if (found == std::end(wire::kIntrinsics)) return false;
  if (expr.args.size() != found->signature.size() - 1) {
    throw ScriptError(expr.location, fmt::format("{} takes {} arguments", in_quotes(expr.text),
                                                 found->signature.size() - 1));
  }
  expr.kind = ExprKind::Intrinsic;
  expr.index = static_cast<uint32_t>(found->id);
  return true;
}

// Turns a read of $value, or an assignment to it, into an intrinsic.
bool NameResolver::file_text(Expr& expr) {
  const bool is_set = expr.kind == ExprKind::Assign;
  const Expr& variable = is_set ? expr.args[0] : expr;
  if (variable.kind != ExprKind::Context || variable.text != "$value") return false;
  if (!has_file_ && !is_set) return false;
  if (!has_file_) {
    throw ScriptError(variable.location, "'$value' can be changed only in a procfs probe's handler",
                      {"boardtap has no guru mode, and only reads the probed code's data"});
  }
  const wire::Intrinsic id = is_set ? wire::Intrinsic::SetFileText : wire::Intrinsic::FileText;
  if (is_set) {
    expr.args.erase(expr.args.begin());
    expr.args.push_back(build::number(expr.op == Operator::Concat ? 1 : 0, expr.location));
  }
  expr.kind = ExprKind::Intrinsic;
  expr.op = Operator::None;
  expr.index = static_cast<uint32_t>(id);
  expr.text = "$value";
  return true;
}

void NameResolver::probe_write(Expr& expr) {
  if (!is_written_) {
    throw ScriptError(expr.location, "@probewrite can be used only in a probe or an alias");
  }
  const Expr& asked = expr.args[0];
  const bool is_written = asked.kind == ExprKind::Name && is_written_(asked.text);
  expr = build::number(is_written ? 1 : 0, expr.location);
}

// These ask about the probed code. To SystemTap, a variable of the script is never defined.
void NameResolver::defined(Expr& expr) {
  if (expr.args[0].kind != ExprKind::Name || !expr.args[0].args.empty()) return values(expr.args);
  Expr result =
      expr.kind == ExprKind::Defined ? build::number(0, expr.location) : std::move(expr.args[1]);
  expr = std::move(result);
  value(expr);
}

void NameResolver::entry(Expr& expr) {
  value(expr.args[0]);
  each_part(expr.args[0], [](const Expr& part) {
    if (part.kind != ExprKind::Local) return;
    throw ScriptError(part.location,
                      fmt::format("@entry() cannot use the local {}", in_quotes(part.text)),
                      {"it runs at the function's entry, before the handler has set anything"});
  });
}

// Brackets after a local that is already known follow the pointer in it.
void NameResolver::read(Expr& expr) {
  const bool is_local = parameters_.contains(expr.text) || named_.contains(expr.text);
  if (!is_local || expr.args.size() != 1 || expr.args[0].is_any()) return one_variable(expr);
  Expr pointer{.kind = ExprKind::Name, .text = expr.text, .location = expr.location};
  expr.args.insert(expr.args.begin(), std::move(pointer));
  expr.kind = ExprKind::Element;
  expr.text.clear();
  values(expr.args);
}

void NameResolver::one_variable(Expr& expr) {
  refuse_wildcards(expr);
  variable(expr);
}

void NameResolver::variable(Expr& expr) {
  if (!expr.args.empty()) return global(expr, "array");
  if (find_global(expr)) return;
  const auto parameter = parameters_.find(expr.text);
  if (parameter == parameters_.end() && !named_.contains(expr.text)) {
    named_[expr.text] = add_local(expr.text, expr.location).index;
  }
  expr.kind = ExprKind::Local;
  expr.index = parameter == parameters_.end() ? named_[expr.text] : parameter->second;
}

void NameResolver::statistic(Expr& expr) {
  refuse_wildcards(expr);
  global(expr, "statistic");
}

void NameResolver::global(Expr& expr, const char* what) {
  if (find_global(expr)) return values(expr.args);
  std::vector<std::string> notes =
      did_you_mean(near_names(expr.text, symbols_.declarations().global_names()));
  notes.push_back(
      parameters_.contains(expr.text)
          ? "this name is a parameter here, and a parameter can only be a number or a string"
          : fmt::format("every {} must be declared outside probes and functions, as in {}", what,
                        in_quotes("global " + expr.text)));
  throw ScriptError(expr.location, fmt::format("no global {} {}", what, in_quotes(expr.text)),
                    std::move(notes));
}

bool NameResolver::find_global(Expr& expr) {
  if (parameters_.contains(expr.text)) return false;
  const std::optional<uint32_t> index = symbols_.global(expr.text, *file_, in_function_);
  if (!index) return false;
  expr.kind = ExprKind::Global;
  expr.index = *index;
  return true;
}

Expr NameResolver::add_local(const std::string& name, const Location& location, Type type) {
  locals_.push_back({name, type, location});
  return {.kind = ExprKind::Local,
          .index = static_cast<uint32_t>(locals_.size() - 1),
          .text = name,
          .location = location};
}

}  // namespace boardtap::lang
