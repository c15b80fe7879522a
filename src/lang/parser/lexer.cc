#include "lang/parser/lexer.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "base/parse.h"
#include "base/unicode.h"
#include "lang/diagnostic.h"
#include "lang/parser/encoding.h"
#include "lang/parser/limits.h"

namespace boardtap::lang::parser {
namespace {

constexpr std::string_view kKeywords[] = {"break", "catch",   "continue", "delete", "else",
                                          "for",   "foreach", "function", "global", "if",
                                          "in",    "limit",   "long",     "next",   "private",
                                          "probe", "return",  "string",   "try",    "while"};

// Longest first.
constexpr std::string_view kLongSymbols[] = {
    "<<<", ">>>", "<<=", ">>=", "==", "!=", "<=", ">=", "=~", "!~", "&&", "||", "++", "--", "->",
    "<<",  ">>",  "+=",  "-=",  "*=", "/=", "%=", "&=", "|=", "^=", ".=", "%(", "%?", "%:", "%)"};
constexpr std::string_view kShortSymbols = "()[]{},;:?.+-*/%&|^~!<>=";

bool is_digit(char c) { return c >= '0' && c <= '9'; }

bool is_alphanumeric(char c) {
  return is_digit(c) || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '_';
}

bool is_name_character(char c) { return is_alphanumeric(c) || c == '$'; }

bool is_blank(char c) { return c == ' ' || (c >= '\t' && c <= '\r'); }

size_t run_length(std::string_view text, bool (*belongs)(char)) {
  return static_cast<size_t>(std::ranges::find_if_not(text, belongs) - text.begin());
}

size_t symbol_size(std::string_view text) {
  for (const std::string_view symbol : kLongSymbols) {
    if (symbol[0] == text[0] && text.starts_with(symbol)) return symbol.size();
  }
  return kShortSymbols.find(text[0]) == std::string_view::npos ? 0 : 1;
}

}  // namespace

Scanner::Scanner(const Source& source, const Expansion* expansion)
    : source_(&source), expansion_(expansion), text_(source.text) {}

Token Scanner::next() {
  const size_t before = at_;
  skip_blanks();
  if (at_ == text_.size()) return {.location = place(last_token_end_, last_token_end_)};
  const size_t start = at_;
  const TokenKind kind = scan();
  last_token_end_ = at_;
  return {kind, start == before, text_.substr(start, at_ - start), place(start, at_)};
}

std::string_view Scanner::take_adjoining() {
  const std::string_view rest = text_.substr(at_);
  const size_t size = rest.starts_with('$') ? argument_size() : run_length(rest, is_alphanumeric);
  at_ += size;
  return rest.substr(0, size);
}

void Scanner::skip_blanks() {
  while (at_ < text_.size()) {
    const std::string_view rest = text_.substr(at_);
    if (is_blank(rest[0])) {
      ++at_;
    } else if (rest[0] == '#' || rest.starts_with("//")) {
      at_ += run_length(rest, [](char c) { return c != '\n' && c != '\r'; });
    } else if (rest.starts_with("/*")) {
      skip_past("*/", "comment");
    } else if (rest.starts_with(kByteOrderMark)) {
      // Files that were joined together have one in the middle.
      at_ += kByteOrderMark.size();
    } else {
      return;
    }
  }
}

TokenKind Scanner::scan() {
  const std::string_view rest = text_.substr(at_);
  if (const size_t size = argument_size(); size > 0) {
    at_ += size;
    return TokenKind::MissingArgument;
  }
  if (is_digit(rest[0])) {
    at_ += run_length(rest, is_alphanumeric);
    return TokenKind::Number;
  }
  if (is_name_character(rest[0])) {
    const std::string_view word = rest.substr(0, run_length(rest, is_name_character));
    at_ += word.size();
    return std::ranges::binary_search(kKeywords, word) ? TokenKind::Keyword : TokenKind::Identifier;
  }
  if (rest[0] == '@') {
    at_ += 1 + run_length(rest.substr(1), is_alphanumeric);
    return TokenKind::AtWord;
  }
  if (rest[0] == '"') {
    scan_string();
    return TokenKind::String;
  }
  if (rest.starts_with("%{")) {
    skip_past("%}", "embedded C");
    return TokenKind::EmbeddedC;
  }
  const size_t size = symbol_size(rest);
  at_ += size > 0 ? size : first_character(rest).size;
  return size > 0 ? TokenKind::Symbol : TokenKind::Stray;
}

void Scanner::scan_string() {
  const size_t start = at_++;
  while (at_ < text_.size() && text_[at_] != '\n') {
    const char c = text_[at_++];
    if (c == '"') return;
    if (c == '\\' && at_ < text_.size()) at_ += text_.substr(at_).starts_with("\r\n") ? 2 : 1;
  }
  const bool curly = has_curly_quote(text_.substr(start, at_ - start));
  throw ScriptError(place(start, at_), "this string has no closing quote",
                    {curly ? "a curly quote does not end a string: replace it with a straight \""
                           : "end it with \" on the same line; write \\n for a line break"});
}

size_t Scanner::argument_size() const {
  const std::string_view rest = text_.substr(at_);
  if (rest.size() < 2 || (rest[0] != '$' && rest[0] != '@')) return 0;
  if (rest[1] == '#') return 2;
  return is_digit(rest[1]) ? 1 + run_length(rest.substr(1), is_digit) : 0;
}

void Scanner::skip_past(std::string_view closer, const char* what) {
  const size_t end = text_.find(closer, at_ + 2);
  if (end == std::string_view::npos) {
    throw ScriptError(place(at_, at_ + 2), fmt::format("this {} is never closed", what),
                      {fmt::format("end it with '{}'", closer)});
  }
  at_ = end + closer.size();
}

Location Scanner::place(size_t from, size_t to) const {
  return {source_, static_cast<uint32_t>(from), static_cast<uint32_t>(to - from), expansion_};
}

Token Lexer::next() {
  std::optional<bool> glued;
  while (true) {
    if (pasted_) {
      Token token = pasted_->next();
      if (token.kind == TokenKind::MissingArgument) {
        throw ScriptError(token.location, "a script argument cannot refer to another argument",
                          {"to take an argument as a string, write @1 in place of $1"});
      }
      token.glued = glued.value_or(token.glued);
      if (token.kind != TokenKind::End) return token;
      pasted_.reset();
    }
    Token token = file_.next();
    if (token.kind != TokenKind::MissingArgument) return token;
    const std::optional<std::string_view> value = argument(token.text);
    if (!value) return token;
    charge(token, value->size());
    if (token.text[0] == '@') return {TokenKind::RawString, token.glued, *value, token.location};

    // Pasting is textual, so that $1_read is one name.
    std::string text(*value);
    for (auto more = file_.take_adjoining(); !more.empty(); more = file_.take_adjoining()) {
      token.location.length += static_cast<uint32_t>(more.size());
      const std::optional<std::string_view> piece = more[0] == '$' ? argument(more) : more;
      if (!piece) return {TokenKind::MissingArgument, token.glued, more, token.location};
      charge(token, piece->size());
      text += *piece;
    }
    paste(token, std::move(text));
    glued = token.glued;
  }
}

std::optional<std::string_view> Lexer::argument(std::string_view reference) {
  if (reference[1] == '#') {
    if (!count_) count_ = sources_.add(Source{"$#", std::to_string(arguments_.size())}).text;
    return count_;
  }
  const size_t number = parse_number<size_t>(reference.substr(1)).value_or(0);
  if (number == 0 || number > arguments_.size()) return std::nullopt;
  return arguments_[number - 1];
}

void Lexer::charge(const Token& reference, size_t bytes) {
  pasted_bytes_ += bytes + 1;
  if (pasted_bytes_ <= kMaxExpansionBytes) return;
  throw ScriptError(
      reference.location,
      fmt::format("script arguments expand to more than {} MiB", kMaxExpansionBytes / kMebibyte),
      {"keep a long argument in a variable, and use that"});
}

void Lexer::paste(const Token& reference, std::string text) {
  const Source& source = sources_.add(
      Source{fmt::format("<argument {}>", reference.text), std::move(text), Origin::Script});
  pasted_.emplace(source, &sources_.add(Expansion{reference.text, reference.location}));
}

}  // namespace boardtap::lang::parser
