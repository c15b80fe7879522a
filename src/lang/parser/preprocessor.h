// Gives a file's tokens with macros expanded and conditionals decided.
#pragma once

#include <cstddef>
#include <utility>
#include <vector>

#include "lang/parser/lexer.h"
#include "lang/parser/macros.h"
#include "lang/parser/token.h"

namespace boardtap::lang::parser {

class Preprocessor {
 public:
  Preprocessor(const Source& source, Environment& environment);

  // An AtWord that it gives is one of the language's own operators.
  Token next();
  Macros take_macros() { return std::move(macros_); }

 private:
  struct Conditional {
    enum class Part : uint8_t { Condition, Then, Else };
    Location opener;
    Part part = Part::Condition;
  };
  using Arguments = std::vector<std::vector<Token>>;

  Token raw();
  void check(const Token& token) const;
  bool follow_conditional(const Token& token);
  Token skip_branch(const Location& opener, std::vector<Token>* kept = nullptr);

  void define();
  bool expand(const Token& call);
  const Macro* find_macro(const Token& call);
  Arguments arguments_of(const Token& call, const Macro& macro);
  [[noreturn]] void refuse_unknown(const Token& call) const;

  Environment& environment_;
  Lexer lexer_;
  Macros macros_;
  std::vector<Token> pending_;  // What macros have expanded to, last token first.
  std::vector<Conditional> open_;
  std::vector<std::vector<Token>> conditions_;  // Of those that have not reached their %?.
  size_t expanded_bytes_ = 0;
};

}  // namespace boardtap::lang::parser
