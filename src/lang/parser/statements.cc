// The grammar of statements.
#include <utility>

#include "lang/parser/grammar.h"
#include "lang/spelling.h"

namespace boardtap::lang::parser {
namespace {

class StatementParser {
 public:
  StatementParser(Cursor& cursor, BodyOf owner) : cursor_(cursor), owner_(owner) {}

  Stmt block() {
    Stmt stmt{.location = cursor_.open("{")};
    while (!cursor_.at("}") && !at_declaration()) {
      if (!cursor_.accept(";")) adopt(stmt, statement());
    }
    cursor_.close("}", stmt.location);
    return stmt;
  }

 private:
  bool at_declaration() const {
    return cursor_.at_end() || cursor_.at("probe") || cursor_.at("function");
  }

  Stmt statement() {
    const auto nested = cursor_.nest();
    if (cursor_.at("{")) return block();
    Stmt stmt{.location = cursor_.peek().location};
    if (cursor_.at("if")) {
      conditional(stmt);
    } else if (cursor_.accept("while")) {
      while_loop(stmt);
    } else if (cursor_.accept("for")) {
      for_loop(stmt);
    } else if (cursor_.accept("foreach")) {
      foreach_head(stmt);
      loop_body(stmt);
    } else if (cursor_.accept("try")) {
      try_catch(stmt);
    } else if (!cursor_.accept(";")) {
      simple(stmt);
      stmt.location = cursor_.since(stmt.location);
      cursor_.accept(";");
    }
    return stmt;
  }

  void simple(Stmt& stmt) {
    if (cursor_.peek().kind != TokenKind::Keyword) {
      stmt.kind = StmtKind::Expression;
      adopt(stmt, expression(cursor_));
    } else if (cursor_.accept("next")) {
      stmt.kind = StmtKind::Next;
    } else if (cursor_.accept("delete")) {
      stmt.kind = StmtKind::Delete;
      deleted(stmt);
    } else if (cursor_.at("return") && owner_ == BodyOf::Function) {
      stmt.kind = StmtKind::Return;
      cursor_.take();
      const bool ends = cursor_.at(";") || cursor_.at("}") || cursor_.at("else");
      if (!ends) adopt(stmt, expression(cursor_));
    } else if ((cursor_.at("break") || cursor_.at("continue")) && in_loop_) {
      stmt.kind = cursor_.take().is("break") ? StmtKind::Break : StmtKind::Continue;
    } else {
      refuse_keyword(cursor_.peek());
    }
  }

  [[noreturn]] static void refuse_keyword(const Token& word) {
    const auto refuse = [&word](const char* fault, const char* advice) {
      return ScriptError(word.location, in_quotes(word.text) + fault, {advice});
    };
    if (word.is("return"))
      throw refuse(" is outside a function", "'next' leaves a probe's handler");
    if (word.is("break") || word.is("continue")) {
      throw refuse(" is outside a loop", "'next' leaves a handler, and 'return' a function");
    }
    if (word.is("else")) {
      throw refuse(" has no 'if' before it",
                   "put braces around several statements, and no ';' after the closing brace");
    }
    if (word.is("global") || word.is("private")) {
      throw refuse(" is inside a block", "declare globals outside every probe and function");
    }
    const bool is_type = word.is("long") || word.is("string");
    unexpected(word, "a statement",
               {is_type ? "local variables need no declaration, and a keyword cannot be a name"
                        : "a keyword cannot be a name"});
  }

  void deleted(Stmt& stmt) {
    adopt(stmt, expression(cursor_));
    if (stmt.exprs[0].kind == ExprKind::Name) return;
    throw ScriptError(stmt.exprs[0].location,
                      "'delete' needs a variable, an array or an element of one",
                      {"if part of this is the next statement, put ';' before that"});
  }

  void condition(Stmt& stmt) {
    const Location opener = cursor_.open("(");
    adopt(stmt, expression(cursor_));
    cursor_.close(")", opener);
  }

  // A loop, so that a long chain of `else if` does not count as nesting.
  void conditional(Stmt& stmt) {
    std::vector<Stmt> chain;
    bool has_else = false;
    do {
      Stmt& link = chain.emplace_back();
      link.kind = StmtKind::If;
      link.location = cursor_.take().location;
      condition(link);
      adopt(link, statement());
      has_else = cursor_.accept("else");
    } while (has_else && cursor_.at("if"));
    if (has_else) stmt = statement();
    for (; !chain.empty(); chain.pop_back()) {
      adopt(chain.back(), std::move(stmt));
      stmt = std::move(chain.back());
    }
  }

  void loop_body(Stmt& loop) {
    const ScopedValue inside(in_loop_, true);
    adopt(loop, statement());
  }

  void while_loop(Stmt& stmt) {
    stmt.kind = StmtKind::Loop;
    stmt.exprs.emplace_back();
    condition(stmt);
    stmt.exprs.emplace_back();
    loop_body(stmt);
  }

  void for_loop(Stmt& stmt) {
    stmt.kind = StmtKind::Loop;
    cursor_.expect("(");
    for (const std::string_view end : {";", ";", ")"}) {
      adopt(stmt, cursor_.at(end) ? Expr() : expression(cursor_));
      if (stmt.exprs.back().kind == ExprKind::In && end == ";" && cursor_.at(")")) {
        unexpected(cursor_.peek(), "';'", {"to walk an array, write 'foreach'"});
      }
      cursor_.expect(end);
    }
    loop_body(stmt);
  }

  // Takes a + or a -, if there is one.
  bool order(Sort& sort, Sort::By by, size_t key = 0) {
    if (!cursor_.at("+") && !cursor_.at("-")) return false;
    if (sort.by != Sort::By::None) {
      throw ScriptError(cursor_.peek().location, "a foreach can sort by only one thing",
                        {"leave one + or - in it"});
    }
    sort.by = by;
    sort.key = static_cast<uint32_t>(key);
    sort.descending = cursor_.take().is("-");
    return true;
  }

  // k, or [k1, k2+]
  void foreach_keys(Sort& sort, std::vector<Expr>& keys) {
    const Location opener = cursor_.peek().location;
    const bool several = cursor_.accept("[");
    do {
      keys.push_back(plain_name(cursor_, "a variable for the key"));
      order(sort, Sort::By::Key, keys.size() - 1);
    } while (several && cursor_.accept(","));
    if (several) cursor_.close("]", opener);
  }

  void foreach_head(Stmt& stmt) {
    stmt.kind = StmtKind::Foreach;
    Sort& sort = stmt.sort;
    const Location opener = cursor_.open("(");
    Expr value;
    std::vector<Expr> keys;
    const bool bracketed = cursor_.at("[");
    foreach_keys(sort, keys);
    if (!bracketed && cursor_.accept("=")) {
      value = std::move(keys[0]);
      keys.clear();
      if (sort.by == Sort::By::Key) sort.by = Sort::By::Value;
      foreach_keys(sort, keys);
    }
    if (cursor_.at(","))
      unexpected(cursor_.peek(), "'in'", {"several keys go in brackets: [a, b]"});
    cursor_.expect("in");

    const bool histogram = cursor_.at("@hist_log") || cursor_.at("@hist_linear");
    adopt(stmt, histogram ? at_operator(cursor_) : variable(cursor_, "the name of an array"));
    if (const auto extractor = extractor_named(cursor_.peek().text);
        extractor && cursor_.peek().kind == TokenKind::AtWord) {
      cursor_.take();
      sort.names_extractor = true;
      sort.extractor = *extractor;
      if (!order(sort, Sort::By::Value)) unexpected(cursor_.peek(), "'+' or '-'");
    } else {
      order(sort, Sort::By::Value);
    }
    adopt(stmt, cursor_.accept("limit") ? expression(cursor_) : Expr());
    cursor_.close(")", opener);
    adopt(stmt, std::move(value));
    for (Expr& key : keys) adopt(stmt, std::move(key));
  }

  void try_catch(Stmt& stmt) {
    stmt.kind = StmtKind::Try;
    adopt(stmt, block());
    cursor_.expect("catch");
    const bool named = cursor_.accept("(");
    adopt(stmt, named ? plain_name(cursor_, "a variable for the message") : Expr());
    if (named) cursor_.expect(")");
    adopt(stmt, block());
  }

  Cursor& cursor_;
  BodyOf owner_;
  bool in_loop_ = false;
};

}  // namespace

Stmt body(Cursor& cursor, BodyOf owner) { return StatementParser(cursor, owner).block(); }

}  // namespace boardtap::lang::parser
