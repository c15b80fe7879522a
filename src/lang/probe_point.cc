#include "lang/probe_point.h"

#include <fmt/core.h>

#include <algorithm>
#include <span>

#include "base/unicode.h"

namespace boardtap::lang {

std::string suffix_of(const ProbePoint& point, size_t first) {
  std::string text;
  for (const Component& component : std::span(point.components).subspan(first)) {
    text += '.' + component.name;
    if (component.number() != nullptr) text += fmt::format("({})", *component.number());
    if (component.text() != nullptr) text += "(" + string_literal(*component.text()) + ")";
  }
  return text;
}

std::string to_string(const ProbePoint& point) { return suffix_of(point, 0).erase(0, 1); }

std::string shape_of(const ProbePoint& point) {
  std::string shape;
  for (const Component& component : point.components) {
    if (!shape.empty()) shape += '.';
    shape += component.name;
    if (component.number() != nullptr) shape += "(number)";
    if (component.text() != nullptr) shape += "(string)";
  }
  return shape;
}

std::string string_literal(std::string_view text) {
  const auto is_plain = [](char c) { return is_printable_ascii(c) && c != '"' && c != '\\'; };
  const size_t plain = std::find_if_not(text.begin(), text.end(), is_plain) - text.begin();
  std::string literal = "\"";
  literal.reserve(text.size() + 2);
  literal += text.substr(0, plain);
  text.remove_prefix(plain);
  while (!text.empty()) {
    const Character character = first_character(text);
    const std::string_view bytes = text.substr(0, character.size);
    if (bytes == "\"" || bytes == "\\") {
      literal += {'\\', bytes[0]};
    } else if (bytes == "\n" || bytes == "\t") {
      literal += bytes == "\n" ? "\\n" : "\\t";
    } else if (is_control(character)) {
      for (const unsigned char byte : bytes) literal += fmt::format("\\{:03o}", byte);
    } else {
      literal += bytes;
    }
    text.remove_prefix(character.size);
  }
  literal += '"';
  return literal;
}

}  // namespace boardtap::lang
