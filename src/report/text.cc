#include "report/text.h"

#include <algorithm>

#include "base/clock.h"
#include "lang/utf8.h"

namespace boardtap::report {
namespace {

bool is_plain(char c) { return static_cast<unsigned char>(c - ' ') <= '~' - ' '; }

// Calls `visit` with each character and its bytes.
template <class Visit>
void each_character(std::string_view text, Visit visit) {
  while (!text.empty()) {
    const lang::Character character = lang::first_character(text);
    visit(character, text.substr(0, character.size));
    text.remove_prefix(character.size);
  }
}

void append_escaped(std::string& out, std::string_view bytes) {
  for (const char byte : bytes) append_hex_byte(out.append("\\x"), byte);
}

}  // namespace

void append_seconds(std::string& out, uint64_t time) {
  append_number(out, time / kSecond);
  const size_t point = out.size();
  append_number(out, kSecond + time % kSecond);
  out[point] = '.';
}

std::string seconds(uint64_t time) {
  std::string text;
  append_seconds(text, time);
  return text;
}

void make_printable(std::string& out, size_t start) {
  const std::string_view added = std::string_view(out).substr(start);
  if (std::all_of(added.begin(), added.end(), [](char c) { return is_plain(c); })) return;
  const std::string raw(added);
  out.resize(start);
  each_character(raw, [&](const lang::Character& character, std::string_view bytes) {
    if (!lang::is_control(character)) {
      out += bytes;
    } else if (bytes == "\n" || bytes == "\t") {
      out += bytes == "\n" ? "\\n" : "\\t";
    } else {
      append_escaped(out, bytes);
    }
  });
}

std::string printable(std::string_view text) {
  std::string out(text);
  make_printable(out, 0);
  return out;
}

void append_utf8(std::string& out, std::string_view text) {
  if (std::all_of(text.begin(), text.end(), [](char c) { return is_plain(c); })) {
    out += text;
    return;
  }
  each_character(text, [&](const lang::Character& character, std::string_view bytes) {
    if (!character.valid || character.code == 0) return append_escaped(out, bytes);
    out += bytes;
  });
}

void append_json(std::string& out, std::string_view text) {
  out += '"';
  const auto is_literal = [](char c) { return is_plain(c) && c != '"' && c != '\\'; };
  const auto literal =
      static_cast<size_t>(std::find_if_not(text.begin(), text.end(), is_literal) - text.begin());
  out += text.substr(0, literal);
  each_character(text.substr(literal), [&](const lang::Character& each, std::string_view bytes) {
    if (!each.valid) {
      append_escaped(out += '\\', bytes);
    } else if (bytes == "\n") {
      out += "\\n";
    } else if (lang::is_control(each)) {
      append_hex_byte(out.append("\\u"), static_cast<char>(each.code >> 8));
      append_hex_byte(out, static_cast<char>(each.code));
    } else {
      if (bytes == "\"" || bytes == "\\") out += '\\';
      out += bytes;
    }
  });
  out += '"';
}

}  // namespace boardtap::report
