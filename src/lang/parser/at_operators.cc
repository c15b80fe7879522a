// The grammar of the operators whose names start with @.

#include "lang/parser/grammar.h"
#include "lang/spelling.h"

namespace boardtap::lang::parser {
namespace {

constexpr int64_t kMaxVarianceShift = 62;

Expr number(Cursor& cursor) {
  Expr expr{.kind = ExprKind::Number, .location = cursor.peek().location};
  expr.number = cursor.signed_number();
  expr.location = cursor.since(expr.location);
  return expr;
}

void statistic(Cursor& cursor, Expr& expr) {
  adopt(expr, expression(cursor));
  if (expr.args[0].kind == ExprKind::Name) return;
  throw ScriptError(expr.args[0].location, "expected a statistic",
                    {"a statistic is a global, or an array element, that is updated with <<<"});
}

void extract(Cursor& cursor, Expr& expr) {
  statistic(cursor, expr);
  if (expr.index != static_cast<uint32_t>(Extractor::Variance) || !cursor.accept(",")) return;
  // The shift buys precision in SystemTap. Our variance is exact without it.
  const Expr shift = number(cursor);
  if (shift.number < 0 || shift.number > kMaxVarianceShift) {
    throw ScriptError(shift.location, "the shift of @variance must be from 0 to 62");
  }
}

void linear_histogram(Cursor& cursor, Expr& expr) {
  statistic(cursor, expr);
  for (int bound = 0; bound < 3; ++bound) {
    if (!cursor.accept(",")) {
      unexpected(cursor.peek(), "','",
                 {"write @hist_linear(statistic, low, high, step), with three literal numbers"});
    }
    adopt(expr, number(cursor));
  }
}

void operand(Cursor& cursor, Expr& expr) { adopt(expr, expression(cursor)); }

void two_operands(Cursor& cursor, Expr& expr) {
  operand(cursor, expr);
  cursor.expect(",");
  operand(cursor, expr);
}

void name_and_module(Cursor& cursor, Expr& expr) {
  expr.text = cursor.string();
  if (cursor.accept(",")) expr.module = cursor.string();
}

void cast(Cursor& cursor, Expr& expr) {
  operand(cursor, expr);
  cursor.expect(",");
  name_and_module(cursor, expr);
}

void written_variable(Cursor& cursor, Expr& expr) {
  operand(cursor, expr);
  const Expr& name = expr.args[0];
  if (name.kind == ExprKind::Context || (name.kind == ExprKind::Name && name.args.empty())) return;
  throw ScriptError(name.location, "@probewrite takes the name of a variable");
}

void dereference(Cursor& cursor, Expr& expr) {
  const Expr size = number(cursor);
  if (size.number != 1 && size.number != 2 && size.number != 4 && size.number != 8) {
    throw ScriptError(size.location, "the size to read must be 1, 2, 4 or 8");
  }
  expr.number = size.number;
  cursor.expect(",");
  operand(cursor, expr);
}

void register_number(Cursor& cursor, Expr& expr) {
  const Expr index = number(cursor);
  if (index.number < 0) throw ScriptError(index.location, "registers are numbered from 0");
  expr.number = index.number;
}

struct Form {
  std::string_view name;
  ExprKind kind;
  void (*arguments)(Cursor&, Expr&);
};

constexpr Form kExtract = {"", ExprKind::Extract, extract};
constexpr Form kForms[] = {
    {"@hist_log", ExprKind::Histogram, statistic},
    {"@hist_linear", ExprKind::Histogram, linear_histogram},
    {"@var", ExprKind::Var, name_and_module},
    {"@cast", ExprKind::Cast, cast},
    {"@entry", ExprKind::Entry, operand},
    {"@defined", ExprKind::Defined, operand},
    {"@choose_defined", ExprKind::ChooseDefined, two_operands},
    {"@probewrite", ExprKind::ProbeWrite, written_variable},
    {"@kderef", ExprKind::Dereference, dereference},
    {"@uderef", ExprKind::Dereference, dereference},
    {"@kregister", ExprKind::Register, register_number},
    {"@uregister", ExprKind::Register, register_number},
};

const Form& form_of(const Token& name) {
  if (extractor_named(name.text)) return kExtract;
  for (const Form& form : kForms) {
    if (form.name == name.text) return form;
  }
  if (name.is("@const")) {
    throw ScriptError(name.location, "@const is not supported: it needs embedded C and guru mode",
                      {"boardtap reads no C headers: write the constant's value"});
  }
  throw ScriptError(name.location, std::string(name.text) + " is not supported",
                    {"boardtap has no performance counters for a script to read"});
}

}  // namespace

Expr at_operator(Cursor& cursor) {
  const Form& form = form_of(cursor.peek());
  Expr expr{.kind = form.kind, .location = cursor.peek().location};
  const std::string_view name = cursor.take().text;
  if (const auto extractor = extractor_named(name)) expr.index = static_cast<uint32_t>(*extractor);
  if (expr.is(ExprKind::Dereference, ExprKind::Register)) expr.text = name;
  const Location opener = cursor.open("(");
  form.arguments(cursor, expr);
  cursor.close(")", opener);
  expr.location = cursor.since(expr.location);
  return expr;
}

}  // namespace boardtap::lang::parser
