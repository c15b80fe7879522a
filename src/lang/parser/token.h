// The words of a script.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "lang/source.h"

namespace boardtap::lang::parser {

enum class TokenKind : uint8_t {
  End,
  Identifier,  // May hold $, and start with one.
  Keyword,
  AtWord,  // @name
  Number,
  String,     // `text` has its quotes and escapes.
  RawString,  // From @1 or @#: `text` is the value itself.
  Symbol,
  // These are errors, but only outside the untaken branch of a conditional.
  EmbeddedC,
  MissingArgument,
  Stray,  // A character that starts no token.
};

struct Token {
  TokenKind kind = TokenKind::End;
  bool glued = false;  // No space or comment comes before it.
  std::string_view text;
  Location location;

  bool is_string() const { return kind == TokenKind::String || kind == TokenKind::RawString; }
  bool is_word() const { return kind == TokenKind::Identifier || kind == TokenKind::Keyword; }
  bool is(std::string_view spelling) const { return !is_string() && text == spelling; }
};

// Throws "expected WANTED, but found ...".
[[noreturn]] void unexpected(const Token& token, std::string_view wanted,
                             std::vector<std::string> notes = {});

// Of a Number. Values from 2**63 up wrap around. Throws if it is malformed or too large.
int64_t number_value(const Token& token);

// Of a String or a RawString. Throws for a malformed escape.
std::string string_value(const Token& token);

constexpr int64_t negated(int64_t number) {
  return static_cast<int64_t>(0 - static_cast<uint64_t>(number));
}

}  // namespace boardtap::lang::parser
