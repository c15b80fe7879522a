// The grammar of expressions. Nodes are built in place, to keep the frames of the recursion small.
#include <utility>

#include "lang/parser/grammar.h"
#include "lang/spelling.h"

namespace boardtap::lang::parser {
namespace {

constexpr size_t kMaxDollars = 2;

// Makes `expr` the first operand of a new node, which takes its place.
void wrap(Expr& expr, ExprKind kind, Operator op = Operator::None) {
  Expr parent{.kind = kind, .op = op, .location = expr.location};
  adopt(parent, std::move(expr));
  expr = std::move(parent);
}

void check_assignable(const Expr& expr, const Token& sign) {
  if (expr.kind == ExprKind::Name) return;
  // Whether this is a procfs probe's is known only once aliases are expanded.
  const bool is_file_text = expr.kind == ExprKind::Context && expr.text == "$value";
  if (is_file_text && (sign.is("=") || sign.is(".="))) return;
  if (expr.is_probed_data()) {
    throw ScriptError(expr.location, "changing the probed code's data needs guru mode",
                      {"boardtap has no guru mode and only reads: copy the value to a variable of "
                       "the script, and change that"});
  }
  std::vector<std::string> notes;
  if (sign.is("=")) notes.emplace_back("to compare, write '=='");
  if (sign.is("++") || sign.is("--")) {
    notes.emplace_back("if it starts a new statement, end the one before with ';'");
  }
  throw ScriptError(expr.location,
                    in_quotes(sign.text) + " needs a variable or an element of an array",
                    std::move(notes));
}

// Removes the $ or $$ that asks for pretty-printing from the end of `word`, and counts them.
int64_t strip_dollars(std::string_view& word) {
  size_t count = 0;
  while (count < kMaxDollars && word.ends_with('$')) {
    word.remove_suffix(1);
    ++count;
  }
  return static_cast<int64_t>(count);
}

void wrap_pretty(Expr& expr, int64_t dollars) {
  if (dollars == 0) return;
  wrap(expr, ExprKind::Pretty);
  expr.number = dollars;
}

class ExpressionParser {
 public:
  explicit ExpressionParser(Cursor& cursor) : cursor_(cursor) {}

  Expr assignment() {
    const auto nested = cursor_.nest();
    Expr expr = binary(Precedence::Or);
    if (cursor_.at("?")) conditional(expr);
    if (at_assignment()) assign(expr);
    return expr;
  }

  // [a, *, c]
  void keys(Expr& array) {
    const Location opener = cursor_.take().location;
    do {
      if (cursor_.accept("*")) {
        array.args.emplace_back().location = cursor_.previous().location;
      } else {
        adopt(array, assignment());
      }
    } while (cursor_.accept(","));
    cursor_.close("]", opener);
    finish(array);
  }

 private:
  void finish(Expr& expr) const { expr.location = cursor_.since(expr.location); }

  // Empty unless the next token is a symbol.
  std::string_view symbol() const {
    return cursor_.peek().kind == TokenKind::Symbol ? cursor_.peek().text : std::string_view();
  }

  bool at_step() const { return cursor_.at("++") || cursor_.at("--"); }

  // Comparisons end in = too, but binary() has taken those.
  bool at_assignment() const { return symbol().ends_with('=') || symbol() == "<<<"; }

  void assign(Expr& target) {
    check_assignable(target, cursor_.peek());
    const std::string_view sign = cursor_.take().text;
    if (sign == "<<<") {
      wrap(target, ExprKind::Sample);
    } else {
      wrap(target, ExprKind::Assign, binary_operator(sign.substr(0, sign.size() - 1)));
    }
    adopt(target, assignment());
    finish(target);
  }

  // A loop, so that a long chain of choices does not count as nesting.
  void conditional(Expr& expr) {
    std::vector<Expr> chain;
    while (cursor_.accept("?")) {
      wrap(expr, ExprKind::Conditional);
      adopt(expr, assignment());
      cursor_.expect(":");
      chain.push_back(std::move(expr));
      expr = binary(Precedence::Or);
    }
    for (; !chain.empty(); chain.pop_back()) {
      adopt(chain.back(), std::move(expr));
      expr = std::move(chain.back());
      finish(expr);
    }
  }

  Expr binary(Precedence least) {
    Expr expr = unary();
    while (true) {
      const Operator op = binary_operator(symbol());
      if (op != Operator::None && precedence(op) >= least) {
        cursor_.take();
        wrap(expr, ExprKind::Binary, op);
        adopt(expr, binary(tighter(precedence(op))));
      } else if ((cursor_.at("=~") || cursor_.at("!~")) && Precedence::Comparison >= least) {
        match(expr);
      } else if (cursor_.at("in") && Precedence::In >= least) {
        wrap(expr, ExprKind::Name);
        membership(expr);
      } else {
        return expr;
      }
      finish(expr);
    }
  }

  void match(Expr& subject) {
    wrap(subject, ExprKind::Match, cursor_.take().is("!~") ? Operator::Not : Operator::None);
    if (!cursor_.peek().is_string()) {
      unexpected(cursor_.peek(), "a regular expression in double quotes",
                 {"it must be a literal, or an argument such as @1"});
    }
    subject.text = cursor_.string();
  }

  // `expr` is a Name that has its keys but not yet its name.
  void membership(Expr& expr) {
    const Location start = expr.location;
    cursor_.expect("in");
    const Token array = cursor_.name("the name of an array");
    expr.text = array.text;
    expr.location = array.location;
    wrap(expr, ExprKind::In);
    expr.location = cursor_.since(start);
  }

  Expr unary() {
    const bool prefixed =
        unary_operator(symbol()) != Operator::None || at_step() || symbol() == "&";
    return prefixed ? prefix() : postfix();
  }

  Expr prefix() {
    const auto nested = cursor_.nest();
    const Token sign = cursor_.take();
    Expr expr = unary();
    if (sign.is("&")) {
      wrap(expr, ExprKind::AddressOf);
    } else if (sign.is("++") || sign.is("--")) {
      check_assignable(expr, sign);
      wrap(expr, ExprKind::Prefix, binary_operator(sign.text.substr(1)));
    } else if (sign.is("-") && expr.kind == ExprKind::Number) {
      expr.number = negated(expr.number);
    } else {
      wrap(expr, ExprKind::Unary, unary_operator(sign.text));
    }
    expr.location = cursor_.since(sign.location);
    return expr;
  }

  Expr postfix() {
    Expr expr = primary();
    while (suffix(expr)) finish(expr);
    if (at_step()) {
      check_assignable(expr, cursor_.peek());
      wrap(expr, ExprKind::Postfix, binary_operator(cursor_.take().text.substr(1)));
      finish(expr);
    }
    return expr;
  }

  bool suffix(Expr& expr) {
    if (cursor_.at("[")) {
      const Location opener = cursor_.take().location;
      wrap(expr, expr.kind == ExprKind::Histogram ? ExprKind::Bucket : ExprKind::Element);
      adopt(expr, assignment());
      cursor_.close("]", opener);
      return true;
    }
    const bool dollars_follow = cursor_.at("$") || cursor_.at("$$");
    if (!dollars_follow && !cursor_.accept("->")) return false;
    if (!cursor_.peek().is_word()) unexpected(cursor_.peek(), "the name of a member");
    std::string_view member = cursor_.take().text;
    const int64_t dollars = strip_dollars(member);
    if (!member.empty()) {
      wrap(expr, ExprKind::Member);
      expr.text = member;
      finish(expr);
    }
    if (dollars > 0 && !expr.is_probed_data()) {
      throw ScriptError(expr.location, "only the probed code's data can be printed with $ or $$",
                        {"give a pointer its type first: @cast(pointer, \"type\")$"});
    }
    wrap_pretty(expr, dollars);
    return true;
  }

  Expr primary() {
    if (cursor_.peek().kind == TokenKind::AtWord) return at_operator(cursor_);
    if (cursor_.at("(")) return parenthesized();
    Expr expr{.location = cursor_.peek().location};
    if (cursor_.peek().kind == TokenKind::Number) {
      expr.kind = ExprKind::Number;
      expr.number = cursor_.signed_number();
    } else if (cursor_.peek().is_string()) {
      expr.kind = ExprKind::String;
      expr.text = cursor_.string();
    } else if (cursor_.at("[")) {
      expr.kind = ExprKind::Name;
      keys(expr);
      membership(expr);
    } else if (cursor_.peek().kind != TokenKind::Identifier) {
      refuse_operand();
    } else if (cursor_.peek().text[0] == '$') {
      context(expr);
    } else {
      name_or_call(expr);
    }
    finish(expr);
    return expr;
  }

  Expr parenthesized() {
    const Location opener = cursor_.take().location;
    Expr expr = assignment();
    cursor_.close(")", opener);
    // A name keeps its own place, for messages about it.
    if (expr.is(ExprKind::Binary, ExprKind::Conditional)) {
      expr.location = cursor_.since(opener);
    }
    return expr;
  }

  void name_or_call(Expr& expr) {
    expr.kind = ExprKind::Name;
    expr.text = cursor_.take().text;
    if (cursor_.at("[")) return keys(expr);
    if (!cursor_.at("(")) return;
    expr.kind = ExprKind::Call;
    const Location opener = cursor_.take().location;
    if (cursor_.accept(")")) return;
    do {
      adopt(expr, assignment());
    } while (cursor_.accept(","));
    cursor_.close(")", opener);
  }

  void context(Expr& expr) {
    std::string_view word = cursor_.peek().text;
    if (word.find_first_not_of('$') == std::string_view::npos) {
      unexpected(cursor_.peek(), "a variable's name after the $");
    }
    cursor_.take();
    const int64_t dollars = strip_dollars(word);
    expr.text = word;
    if (word.starts_with("$$")) {
      expr.kind = ExprKind::ContextText;
      expr.number = dollars;
    } else {
      expr.kind = ExprKind::Context;
      wrap_pretty(expr, dollars);
    }
  }

  [[noreturn]] void refuse_operand() const {
    const Token& token = cursor_.peek();
    std::vector<std::string> notes;
    if (token.kind == TokenKind::Keyword) notes.emplace_back("a keyword cannot be a name");
    if (token.is("*")) {
      notes.emplace_back("to read through a pointer, use ->, [0] or a function like kernel_long()");
    }
    unexpected(token, "an expression", std::move(notes));
  }

  Cursor& cursor_;
};

}  // namespace

Expr expression(Cursor& cursor) { return ExpressionParser(cursor).assignment(); }

Expr plain_name(Cursor& cursor, std::string_view wanted) {
  const Token name = cursor.name(wanted);
  return {.kind = ExprKind::Name, .text = std::string(name.text), .location = name.location};
}

Expr variable(Cursor& cursor, std::string_view wanted) {
  Expr expr = plain_name(cursor, wanted);
  if (cursor.at("[")) ExpressionParser(cursor).keys(expr);
  return expr;
}

}  // namespace boardtap::lang::parser
