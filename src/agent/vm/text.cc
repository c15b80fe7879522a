#include "agent/vm/text.h"

#include <algorithm>

#include "agent/vm/arithmetic.h"
#include "wire/runtime/call_text.h"

namespace boardtap::agent {
namespace {

constexpr int64_t kMaxBase = 36;

// Appends as many characters as fit, and says whether all did.
bool append_escaped(std::string& out, std::string_view text, size_t longest) {
  for (const char character : text) {
    const std::string escaped = wire::c_escape(character, true);
    if (out.size() + escaped.size() > longest) return false;
    out += escaped;
  }
  return true;
}

int64_t digit_value(char character) {
  if (character >= '0' && character <= '9') return character - '0';
  if (character >= 'a' && character <= 'z') return character - 'a' + 10;
  if (character >= 'A' && character <= 'Z') return character - 'A' + 10;
  return kMaxBase;
}

}  // namespace

void cut(std::string& text, size_t longest) {
  text.resize(std::min({text.size(), text.find('\0'), longest}));
}

std::string escape(std::string_view text, size_t longest, bool quoted) {
  std::string out;
  if (!quoted) {
    append_escaped(out, text, longest);
    return out;
  }
  const auto quote = [&](std::string_view ending) {
    out = '"';
    const bool whole = append_escaped(out, text, longest - std::min(longest, ending.size()));
    out += ending;
    return whole;
  };
  if (!quote("\"")) quote("\"...");
  return out;
}

std::string replace_all(std::string_view text, std::string_view from, std::string_view to,
                        size_t longest) {
  std::string out;
  while (!from.empty() && out.size() < longest) {
    const size_t at = text.find(from);
    if (at == std::string_view::npos) break;
    out.append(text.substr(0, at)).append(to);
    text.remove_prefix(at + from.size());
  }
  out.append(text);
  cut(out, longest);
  return out;
}

int64_t leading_number(std::string_view text, int64_t base) {
  const bool negative = text.starts_with('-');
  if (negative) text.remove_prefix(1);
  const bool hex_prefix = text.starts_with("0x") || text.starts_with("0X");
  if (base == 0) base = hex_prefix ? 16 : text.starts_with('0') ? 8 : 10;
  if (base == 16 && hex_prefix) text.remove_prefix(2);
  if (base > kMaxBase) return 0;

  int64_t number = 0;
  for (const char character : text) {
    const int64_t digit = digit_value(character);
    if (digit >= base) break;
    number = add(multiply(number, base), digit);
  }
  return negative ? subtract(0, number) : number;
}

std::string take_token(std::string& rest, std::string_view delimiters) {
  const size_t begin = std::min(rest.find_first_not_of(delimiters), rest.size());
  const size_t end = std::min(rest.find_first_of(delimiters, begin), rest.size());
  std::string token = rest.substr(begin, end - begin);
  rest.erase(0, end + 1);
  return token;
}

}  // namespace boardtap::agent
