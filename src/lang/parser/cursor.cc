#include "lang/parser/cursor.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "lang/parser/limits.h"

namespace boardtap::lang::parser {
namespace {

bool starts_fraction(const Token& token) {
  if (!token.is(".") || !token.glued) return false;
  const char next = token.location.source->text[token.location.offset + 1];
  return next >= '0' && next <= '9';
}

template <class Parent, class Child>
void deepen(Parent& parent, const Child& child) {
  if (child.depth >= kMaxTreeDepth) {
    throw ScriptError(child.location,
                      fmt::format("this code is more than {} levels deep", kMaxTreeDepth),
                      {"each operator and each 'else if' of a chain is a level: split the chain "
                       "into several statements"});
  }
  parent.depth = std::max<uint16_t>(parent.depth, child.depth + 1);
}

}  // namespace

Location Cursor::since(const Location& start) const {
  Location end = previous_.location;
  while (end.expansion != start.expansion && end.expansion != nullptr) end = end.expansion->call;
  return span(start, end);
}

const Token& Cursor::take() {
  previous_ = current_;
  bytes_taken_ += current_.text.size();
  current_ = preprocessor_.next();
  return previous_;
}

bool Cursor::accept(std::string_view spelling) {
  if (!at(spelling)) return false;
  take();
  return true;
}

void Cursor::expect(std::string_view spelling) {
  if (!accept(spelling)) unexpected(current_, in_quotes(spelling));
}

Location Cursor::open(std::string_view spelling) {
  expect(spelling);
  return previous_.location;
}

void Cursor::close(std::string_view spelling, const Location& opener) {
  if (accept(spelling)) return;
  unexpected(current_, in_quotes(spelling), {note_at(opener, "it would close this bracket")});
}

Token Cursor::name(std::string_view wanted) {
  if (current_.kind == TokenKind::Keyword) {
    unexpected(current_, wanted, {"a keyword cannot be a name"});
  }
  if (current_.kind != TokenKind::Identifier) unexpected(current_, wanted);
  if (current_.text[0] == '$') {
    unexpected(current_, wanted, {"only the variables of the probed code start with $"});
  }
  return take();
}

int64_t Cursor::signed_number() {
  const bool negative = accept("-");
  if (current_.kind != TokenKind::Number) unexpected(current_, "a number");
  const Token digits = take();
  const int64_t value = number_value(digits);
  if (starts_fraction(current_)) {
    throw ScriptError(span(digits.location, current_.location), "numbers cannot have a fraction",
                      {"every number is a 64-bit integer: use a smaller unit"});
  }
  return negative ? negated(value) : value;
}

std::string Cursor::string() {
  if (!current_.is_string()) unexpected(current_, "a string in double quotes");
  std::string value;
  while (current_.is_string()) value += string_value(take());
  // Strings end at a NUL, as in C.
  value.resize(std::min(value.size(), value.find('\0')));
  return value;
}

ScopedValue<size_t> Cursor::nest() {
  if (nesting_ == kMaxNesting) {
    throw ScriptError(peek().location,
                      fmt::format("this code is nested more than {} deep", kMaxNesting),
                      {"move the inner part to a variable or a function"});
  }
  return {nesting_, nesting_ + 1};
}

void adopt(Expr& parent, Expr&& child) {
  deepen(parent, child);
  parent.args.push_back(std::move(child));
}

void adopt(Stmt& parent, Expr&& child) {
  deepen(parent, child);
  parent.exprs.push_back(std::move(child));
}

void adopt(Stmt& parent, Stmt&& child) {
  deepen(parent, child);
  parent.body.push_back(std::move(child));
}

}  // namespace boardtap::lang::parser
