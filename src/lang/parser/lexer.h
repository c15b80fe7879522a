// Cuts a source into tokens, and pastes in the script's arguments.
#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "lang/parser/token.h"
#include "lang/source.h"

namespace boardtap::lang::parser {

// Reads one text. It leaves $1, @1, $# and @# as MissingArgument tokens.
class Scanner {
 public:
  explicit Scanner(const Source& source, const Expansion* expansion = nullptr);

  // Throws for a string, a comment or embedded C that does not end.
  Token next();
  // Takes the letters and digits, or else the $1 or $#, that come next with no space.
  std::string_view take_adjoining();

 private:
  void skip_blanks();
  TokenKind scan();
  void scan_string();
  size_t argument_size() const;
  void skip_past(std::string_view closer, const char* what);
  Location place(size_t from, size_t to) const;

  const Source* source_;
  const Expansion* expansion_;
  std::string_view text_;
  size_t at_ = 0;
  size_t last_token_end_ = 0;
};

class Lexer {
 public:
  Lexer(const Source& source, std::span<const std::string> arguments, Sources& sources)
      : file_(source), arguments_(arguments), sources_(sources) {}

  Token next();

 private:
  std::optional<std::string_view> argument(std::string_view reference);
  void charge(const Token& reference, size_t bytes);
  void paste(const Token& reference, std::string text);

  Scanner file_;
  std::optional<Scanner> pasted_;
  std::span<const std::string> arguments_;
  Sources& sources_;
  std::optional<std::string_view> count_;  // The text of $#.
  size_t pasted_bytes_ = 0;
};

}  // namespace boardtap::lang::parser
