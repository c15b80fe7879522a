// The parser's place in a file's tokens, and the steps that every part of the grammar takes.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

#include "base/scoped_value.h"
#include "lang/parser/preprocessor.h"
#include "lang/parser/token.h"
#include "lang/tree.h"

namespace boardtap::lang::parser {

class Cursor {
 public:
  Cursor(const Source& source, Environment& environment)
      : preprocessor_(source, environment), current_(preprocessor_.next()) {}

  const Token& peek() const { return current_; }
  bool at(std::string_view spelling) const { return current_.is(spelling); }
  bool at_end() const { return current_.kind == TokenKind::End; }
  // The token before peek().
  const Token& previous() const { return previous_; }
  // From `start` to the end of the last token taken.
  Location since(const Location& start) const;
  size_t bytes_taken() const { return bytes_taken_; }

  // The reference lasts until the next token is taken.
  const Token& take();
  bool accept(std::string_view spelling);
  void expect(std::string_view spelling);
  Location open(std::string_view spelling);  // As expect(), and gives the place for close().
  // As expect(), but the error also shows the bracket that is open.
  void close(std::string_view spelling, const Location& opener);

  // The name of a variable, a function or a parameter.
  Token name(std::string_view wanted);
  int64_t signed_number();
  // Adjacent literals as one.
  std::string string();
  // Counts a level of the parser's recursion while the result lives, and throws past the limit.
  ScopedValue<size_t> nest();

 private:
  Preprocessor preprocessor_;
  Token current_;
  Token previous_;
  size_t bytes_taken_ = 0;
  size_t nesting_ = 0;
};

// These keep `depth`, and throw if the tree grows too deep.
void adopt(Expr& parent, Expr&& child);
void adopt(Stmt& parent, Expr&& child);
void adopt(Stmt& parent, Stmt&& child);

}  // namespace boardtap::lang::parser
