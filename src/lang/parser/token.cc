#include "lang/parser/token.h"

#include <charconv>
#include <utility>

#include "lang/diagnostic.h"

namespace boardtap::lang::parser {
namespace {

std::string describe(const Token& token) {
  if (token.kind == TokenKind::End) return "the end of the input";
  if (token.is_string()) return "a string";
  return (token.kind == TokenKind::Keyword ? "the keyword " : "") + in_quotes(token.text);
}

// Decodes the \ooo or \xhh that starts at `at`, and moves past it.
char numeric_escape(const Token& token, size_t& at) {
  const bool hex = token.text[at + 1] == 'x';
  const std::string_view digits = hex ? token.text.substr(at + 2) : token.text.substr(at + 1, 3);
  unsigned value = 0;
  const auto [end, error] =
      std::from_chars(digits.data(), digits.data() + digits.size(), value, hex ? 16 : 8);
  Location place = token.location;
  place.offset += static_cast<uint32_t>(at);
  place.length = static_cast<uint32_t>(end - token.text.data() - at);
  const std::string_view escape = token.text.substr(at, place.length);
  if (error == std::errc::invalid_argument) {
    throw ScriptError(place, "'\\x' has no hexadecimal digits after it",
                      {"write '\\\\' for a backslash"});
  }
  if (error != std::errc() || value > 0xff) {
    throw ScriptError(place, "the escape " + in_quotes(escape) + " does not fit in a byte",
                      {R"(to end an escape early, split the string: "\x41" "B")"});
  }
  at += escape.size();
  return static_cast<char>(value);
}

}  // namespace

void unexpected(const Token& token, std::string_view wanted, std::vector<std::string> notes) {
  throw ScriptError(token.location,
                    "expected " + std::string(wanted) + ", but found " + describe(token),
                    std::move(notes));
}

int64_t number_value(const Token& token) {
  std::string_view digits = token.text;
  int base = digits[0] == '0' ? 8 : 10;
  if (digits.starts_with("0x") || digits.starts_with("0X")) {
    base = 16;
    digits.remove_prefix(2);
  }
  uint64_t value = 0;
  const char* last = digits.data() + digits.size();
  const auto [end, error] = std::from_chars(digits.data(), last, value, base);
  if (end != last || digits.empty()) {
    const bool bad_octal = base == 8 && (*end == '8' || *end == '9');
    throw ScriptError(token.location, in_quotes(token.text) + " is not a number",
                      {bad_octal ? "a number that starts with 0 is octal: leave the 0 out"
                                 : "numbers are written as 255, 0xff or 0377, with no suffix"});
  }
  if (error != std::errc()) {
    throw ScriptError(token.location, in_quotes(token.text) + " does not fit in 64 bits",
                      {"the largest number that can be written is 18446744073709551615"});
  }
  return static_cast<int64_t>(value);
}

std::string string_value(const Token& token) {
  constexpr std::string_view kLetters = "abfnrtv";
  constexpr std::string_view kControls = "\a\b\f\n\r\t\v";
  const std::string_view text = token.text;
  if (token.kind == TokenKind::RawString) return std::string(text);
  std::string value;
  for (size_t at = 1; at + 1 < text.size();) {
    if (text[at] != '\\') {
      value += text[at++];
      continue;
    }
    const char letter = text[at + 1];
    if (letter == 'x' || (letter >= '0' && letter <= '7')) {
      value += numeric_escape(token, at);
      continue;
    }
    at += 2;
    if (letter == '\r' && text[at] == '\n') ++at;
    if (letter == '\r' || letter == '\n') continue;
    const size_t known = kLetters.find(letter);
    value += known == std::string_view::npos ? letter : kControls[known];
  }
  return value;
}

}  // namespace boardtap::lang::parser
