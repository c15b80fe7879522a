#include "lang/print_tree.h"

#include <span>
#include <string_view>
#include <utility>

#include "lang/spelling.h"

namespace boardtap::lang {
namespace {

Precedence precedence_of(const Expr& expr) {
  using enum ExprKind;
  if (expr.is(Number) && expr.number < 0) return Precedence::Unary;
  if (expr.is(Unary, Prefix, Postfix, AddressOf, Pretty)) return Precedence::Unary;
  if (expr.is(Binary)) return precedence(expr.op);
  if (expr.is(Conditional)) return Precedence::Conditional;
  if (expr.is(Assign, Sample)) return Precedence::Assignment;
  if (expr.is(Match)) return Precedence::Comparison;
  return expr.is(In) ? Precedence::In : Precedence::Postfix;
}

// Whether an `else` written after it would belong to an `if` inside it.
bool would_take_else(const Stmt& stmt) {
  if (stmt.kind == StmtKind::If) return stmt.body[1].is_empty() || would_take_else(stmt.body[1]);
  const bool loops = stmt.is(StmtKind::Loop, StmtKind::Foreach);
  return loops && would_take_else(stmt.body[0]);
}

class Printer {
 public:
  explicit Printer(const Program* program) : program_(program) {}

  std::string take() { return std::move(out_); }

  // In parentheses if it binds more loosely than `least`.
  void expression(const Expr& expr, Precedence least = Precedence::Assignment) {
    const bool bracket = precedence_of(expr) < least;
    if (bracket) put("(");
    bare(expr);
    if (bracket) put(")");
  }

  void statement(const Stmt& stmt) {
    switch (stmt.kind) {
      case StmtKind::Block:
        return block(stmt.body);
      case StmtKind::Expression:
        return simple("", stmt);
      case StmtKind::If:
        return conditional(stmt);
      case StmtKind::Loop:
        return loop(stmt);
      case StmtKind::Foreach:
        return foreach_statement(stmt);
      case StmtKind::Break:
        return simple("break", stmt);
      case StmtKind::Continue:
        return simple("continue", stmt);
      case StmtKind::Return:
        return simple("return", stmt);
      case StmtKind::Next:
        return simple("next", stmt);
      case StmtKind::Delete:
        return simple("delete", stmt);
      case StmtKind::Try:
        put("try ");
        braced(stmt.body[0]);
        put(" catch ");
        if (!stmt.exprs[0].is_any()) enclosed("(", stmt.exprs, ") ");
        return braced(stmt.body[1]);
      case StmtKind::Overload:
        put("/* overload */ ");
        return stmt.body.size() == 1 ? braced(stmt.body[0]) : block(stmt.body);
    }
  }

 private:
  template <class... Texts>
  void put(const Texts&... texts) {
    (out_.append(texts), ...);
  }

  void new_line() {
    put("\n");
    out_.append(2 * level_, ' ');
  }

  void enclosed(std::string_view open, std::span<const Expr> list, std::string_view close) {
    put(open);
    for (const Expr& expr : list) {
      if (&expr != list.data()) put(", ");
      expression(expr);
    }
    put(close);
  }

  void call(std::string_view name, const Expr& expr) {
    put(name);
    enclosed("(", expr.args, ")");
  }

  void infix(const Expr& expr, std::string_view suffix, Precedence left, Precedence right) {
    expression(expr.args[0], left);
    put(" ", spelling(expr.op), suffix, " ");
    expression(expr.args[1], right);
  }

  void bare(const Expr& expr) {
    const std::string_view step = expr.op == Operator::Add ? "++" : "--";
    switch (expr.kind) {
      case ExprKind::Number:
        return number(expr.number);
      case ExprKind::String:
        return literal(expr.text);
      case ExprKind::Any:
        return put("*");
      case ExprKind::Local:
      case ExprKind::Global:
      case ExprKind::Name:
      case ExprKind::Context:
        put(expr.text);
        if (!expr.args.empty()) enclosed("[", expr.args, "]");
        return;
      case ExprKind::Unary:
        put(spelling(expr.op));
        // The space keeps two signs from being read as ++ or --.
        if (precedence_of(expr.args[0]) == Precedence::Unary) put(" ");
        return expression(expr.args[0], Precedence::Unary);
      case ExprKind::Binary:
        return infix(expr, "", precedence(expr.op), tighter(precedence(expr.op)));
      case ExprKind::Conditional:
        expression(expr.args[0], Precedence::Or);
        put(" ? ");
        expression(expr.args[1]);
        put(" : ");
        return expression(expr.args[2], Precedence::Conditional);
      case ExprKind::Assign:
        return infix(expr, "=", Precedence::Postfix, Precedence::Assignment);
      case ExprKind::Sample:
        expression(expr.args[0]);
        put(" <<< ");
        return expression(expr.args[1]);
      case ExprKind::Prefix:
        put(step);
        return expression(expr.args[0]);
      case ExprKind::Postfix:
        expression(expr.args[0]);
        return put(step);
      case ExprKind::Match:
        expression(expr.args[0], Precedence::Comparison);
        put(expr.op == Operator::Not ? " !~ " : " =~ ");
        return literal(expr.text);
      case ExprKind::In:
        enclosed("[", expr.args[0].args, "] in ");
        return put(expr.args[0].text);
      case ExprKind::Call:
      case ExprKind::Intrinsic:
        return call(expr.text, expr);
      case ExprKind::Print:
        put(expr.type == Type::String ? "sprintf(" : "printf(");
        literal(expr.text);
        return enclosed(expr.args.empty() ? "" : ", ", expr.args, ")");
      case ExprKind::PrintHistogram:
        return call(expr.type == Type::String ? "sprint" : "print", expr);
      case ExprKind::Extract:
        return call(spelling(static_cast<Extractor>(expr.index)), expr);
      case ExprKind::Histogram:
        return histogram(expr);
      case ExprKind::Bucket:
      case ExprKind::Element:
        return element(expr);
      case ExprKind::ContextText:
        put(expr.text);
        return dollars(expr);
      case ExprKind::Var:
        put("@var(");
        return name_and_module(expr);
      case ExprKind::Cast:
        enclosed("@cast(", expr.args, ", ");
        return name_and_module(expr);
      case ExprKind::Member:
        expression(expr.args[0], Precedence::Postfix);
        return put("->", expr.text);
      case ExprKind::AddressOf:
        put("&");
        return expression(expr.args[0], Precedence::Postfix);
      case ExprKind::Pretty:
        expression(expr.args[0], Precedence::Postfix);
        return dollars(expr);
      case ExprKind::Entry:
        return call("@entry", expr);
      case ExprKind::Defined:
        return call("@defined", expr);
      case ExprKind::ChooseDefined:
        return call("@choose_defined", expr);
      case ExprKind::ProbeWrite:
        return call("@probewrite", expr);
      case ExprKind::Dereference:
      case ExprKind::Register:
        put(expr.text, "(");
        number(expr.number);
        return enclosed(expr.args.empty() ? "" : ", ", expr.args, ")");
    }
  }

  void number(int64_t value) { put(std::to_string(value)); }
  void literal(std::string_view text) { put(string_literal(text)); }
  void dollars(const Expr& expr) { out_.append(static_cast<size_t>(expr.number), '$'); }

  void name_and_module(const Expr& expr) {
    literal(expr.text);
    if (!expr.module.empty()) put(", ", string_literal(expr.module));
    put(")");
  }

  void element(const Expr& expr) {
    const Expr& base = expr.args[0];
    // Without parentheses, the index would be read as an array's key.
    const bool is_variable =
        base.args.empty() && base.is(ExprKind::Name, ExprKind::Local, ExprKind::Global);
    expression(base, is_variable ? tighter(Precedence::Postfix) : Precedence::Postfix);
    enclosed("[", std::span(expr.args).subspan(1), "]");
  }

  void histogram(const Expr& expr) {
    const Expr& statistic = expr.args[0];
    if (statistic.kind == ExprKind::Global && program_ != nullptr) {
      const wire::Histogram& shape =
          program_->globals[statistic.index].description.histograms[expr.index];
      if (shape.linear) {
        enclosed("@hist_linear(", std::span(expr.args).first(1), "");
        for (const int64_t bound : {shape.low, shape.high, shape.step}) {
          put(", ");
          number(bound);
        }
        return put(")");
      }
    }
    call(expr.args.size() > 1 ? "@hist_linear" : "@hist_log", expr);
  }

  void simple(std::string_view keyword, const Stmt& stmt) {
    put(keyword);
    enclosed(keyword.empty() || stmt.exprs.empty() ? "" : " ", stmt.exprs, ";");
  }

  void block(std::span<const Stmt> statements) {
    put("{");
    ++level_;
    for (const Stmt& stmt : statements) {
      new_line();
      statement(stmt);
    }
    --level_;
    if (!statements.empty()) new_line();
    put("}");
  }

  void braced(const Stmt& stmt) {
    block(stmt.kind == StmtKind::Block ? std::span(stmt.body) : std::span(&stmt, 1));
  }

  void conditional(const Stmt& stmt) {
    const Stmt& then = stmt.body[0];
    enclosed("if (", stmt.exprs, ") ");
    if (stmt.body[1].is_empty()) return statement(then);
    if (then.kind == StmtKind::Block || would_take_else(then)) {
      braced(then);
      put(" ");
    } else {
      statement(then);
      new_line();
    }
    put("else ");
    statement(stmt.body[1]);
  }

  void loop(const Stmt& stmt) {
    const std::vector<Expr>& parts = stmt.exprs;
    if (parts[0].is_any() && !parts[1].is_any() && parts[2].is_any()) {
      enclosed("while (", std::span(parts).subspan(1, 1), ") ");
    } else {
      put("for (");
      for (size_t i = 0; i < parts.size(); ++i) {
        if (i > 0) put(parts[i].is_any() ? ";" : "; ");
        if (!parts[i].is_any()) expression(parts[i]);
      }
      put(") ");
    }
    statement(stmt.body[0]);
  }

  void foreach_statement(const Stmt& stmt) {
    const Sort& sort = stmt.sort;
    const std::string_view order = sort.descending ? "-" : "+";
    put("foreach (");
    if (!stmt.foreach_value().is_any()) put(stmt.foreach_value().text, " = ");
    const std::span<const Expr> keys = stmt.foreach_keys();
    for (size_t i = 0; i < keys.size(); ++i) {
      put(i == 0 ? "[" : ", ", keys[i].text);
      if (sort.by == Sort::By::Key && sort.key == i) put(order);
    }
    put("] in ");
    expression(stmt.foreach_array());
    if (sort.by == Sort::By::Value) {
      if (sort.names_extractor) put(" ", spelling(sort.extractor));
      put(order);
    }
    if (!stmt.foreach_limit().is_any()) {
      put(" limit ");
      expression(stmt.foreach_limit());
    }
    put(") ");
    statement(stmt.body[0]);
  }

  const Program* program_;
  size_t level_ = 0;
  std::string out_;
};

}  // namespace

std::string print_expression(const Expr& expr) {
  Printer printer(nullptr);
  printer.expression(expr);
  return printer.take();
}

std::string print_statement(const Stmt& stmt, const Program* program) {
  Printer printer(program);
  printer.statement(stmt);
  return printer.take();
}

}  // namespace boardtap::lang
