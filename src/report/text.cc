#include "report/text.h"

#include <algorithm>

#include "base/clock.h"

namespace boardtap::report {
namespace {

// Calls `visit` with each character and its bytes.
template <class Visit>
void each_character(std::string_view text, Visit visit) {
  while (!text.empty()) {
    const Character character = first_character(text);
    visit(character, text.substr(0, character.size));
    text.remove_prefix(character.size);
  }
}

void append_escaped(std::string& out, std::string_view bytes) {
  for (const char byte : bytes) append_hex_byte(out.append("\\x"), byte);
}

}  // namespace

void append_hex(std::string& out, std::string_view bytes, std::string_view between, size_t group) {
  for (size_t at = 0; at < bytes.size(); ++at) {
    if (at != 0 && at % group == 0) out += between;
    append_hex_byte(out, bytes[at]);
  }
}

void append_bitmask(std::string& out, std::string_view mask) {
  for (size_t left = mask.size(); left > 0; --left) {
    if (left % 4 == 0 && left != mask.size()) out += ',';
    append_hex_byte(out, mask[left - 1]);
  }
}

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

void append_utf8(std::string& out, std::string_view text) {
  if (std::all_of(text.begin(), text.end(), [](char c) { return is_printable_ascii(c); })) {
    out += text;
    return;
  }
  each_character(text, [&](const Character& character, std::string_view bytes) {
    if (!character.valid || character.code == 0) return append_escaped(out, bytes);
    out += bytes;
  });
}

void append_json(std::string& out, std::string_view text) {
  out += '"';
  const auto is_literal = [](char c) { return is_printable_ascii(c) && c != '"' && c != '\\'; };
  const auto literal =
      static_cast<size_t>(std::find_if_not(text.begin(), text.end(), is_literal) - text.begin());
  out += text.substr(0, literal);
  each_character(text.substr(literal), [&](const Character& each, std::string_view bytes) {
    if (!each.valid) {
      append_escaped(out += '\\', bytes);
    } else if (bytes == "\n") {
      out += "\\n";
    } else if (is_control(each)) {
      append_hex_byte(out.append("\\u"), static_cast<char>(each.code >> 8));
      append_hex_byte(out, static_cast<char>(each.code));
    } else {
      if (bytes == "\"" || bytes == "\\") out += '\\';
      out += bytes;
    }
  });
  out += '"';
}

std::string json_string(std::string_view text) {
  std::string json;
  append_json(json, text);
  return json;
}

}  // namespace boardtap::report
