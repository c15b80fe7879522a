#include "base/unicode.h"

#include <utf8cpp/utf8/unchecked.h>

#include <algorithm>
#include <utility>

namespace boardtap {

Character first_character(std::string_view text) {
  constexpr size_t kMaxCharacterSize = 4;
  text = text.substr(0, kMaxCharacterSize);
  const char* end = text.begin();
  if (utf8::find_invalid(end, text.end()) == end) return {static_cast<unsigned char>(text[0])};
  const char32_t code = utf8::unchecked::next(end);
  return {code, static_cast<size_t>(end - text.begin()), true};
}

bool is_control(const Character& character) {
  // C0, C1, and the marks that are invisible or reorder a line.
  constexpr std::pair<char32_t, char32_t> kControls[] = {{0, 0x1f},        {0x7f, 0x9f},
                                                         {0x200b, 0x200f}, {0x2028, 0x202e},
                                                         {0x2060, 0x2069}, {0xfeff, 0xfeff}};
  return !character.valid || std::ranges::any_of(kControls, [&](const auto& range) {
    return character.code >= range.first && character.code <= range.second;
  });
}

std::string printable(std::string_view text) {
  std::string out(text);
  make_printable(out, 0);
  return out;
}

void make_printable(std::string& out, size_t start) {
  const std::string_view added = std::string_view(out).substr(start);
  if (std::ranges::all_of(added, [](char c) { return is_printable_ascii(c); })) return;
  const std::string raw(added);
  out.resize(start);
  for (std::string_view rest = raw; !rest.empty();) {
    const Character character = first_character(rest);
    const std::string_view bytes = rest.substr(0, character.size);
    rest.remove_prefix(character.size);
    if (!is_control(character)) {
      out += bytes;
    } else if (bytes == "\n" || bytes == "\t") {
      out += bytes == "\n" ? "\\n" : "\\t";
    } else {
      for (const char byte : bytes) append_hex_byte(out.append("\\x"), byte);
    }
  }
}

}  // namespace boardtap
