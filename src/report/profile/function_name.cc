#include "report/profile/function_name.h"

#include <fnmatch.h>

namespace boardtap::report {
namespace {

// As it was, if its brackets do not pair up.
std::string without_template_arguments(std::string_view name) {
  std::string text;
  int depth = 0;
  bool is_operator = false;
  for (size_t at = 0; at < name.size() && depth >= 0; ++at) {
    const char c = name[at];
    is_operator = (is_operator || name.substr(0, at).ends_with("operator")) &&
                  std::string_view("<>=-").find(c) != name.npos;
    if (!is_operator && c == '<' && depth++ == 0) text += "<...";
    if (!is_operator && c == '>') --depth;
    if (depth == 0) text += c;
  }
  return depth == 0 ? text : std::string(name);
}

}  // namespace

std::string_view stem_of(std::string_view name) {
  const auto before_group = [&](size_t close, char opening) {
    int depth = 0;
    for (size_t at = close + 1; at-- > 1;) {
      depth += name[at] == name[close] ? 1 : name[at] == opening ? -1 : 0;
      if (depth == 0) return name.substr(0, at);
    }
    return name;
  };
  const size_t close = name.rfind(')');
  if (close == name.npos) {
    name = name.substr(0, name.find('.', 1));
  } else if (name.find("::", close) == name.npos) {
    name = before_group(close, '(');
  }
  return name.ends_with('>') ? before_group(name.size() - 1, '<') : name;
}

int likeness(const std::string& name, const std::string& wanted) {
  const std::string_view stem = stem_of(name);
  if (name == wanted || stem == wanted || brief(name) == wanted) return 3;
  if (stem.ends_with("::" + wanted) || stem.ends_with(" " + wanted)) return 2;
  return ::fnmatch(wanted.c_str(), name.c_str(), 0) == 0 ? 1 : 0;
}

std::string brief(std::string_view name, size_t room) {
  if (name.size() <= room) return std::string(name);
  std::string text = without_template_arguments(name);
  const std::string_view stem = stem_of(text);
  const size_t open = text.find('(', stem.size());
  if (text.size() <= room || open == text.npos) return text;
  // Only a template's name starts with its result.
  size_t start = 0;
  if (open > stem.size() && stem.find("operator") == stem.npos) {
    for (size_t at = 0; at < stem.size(); ++at) {
      if (stem[at] == ' ' && !stem.substr(0, at).ends_with("(anonymous")) start = at + 1;
    }
  }
  const size_t close = text.rfind(')');
  if (close != text.npos && close > open + 1) text.replace(open + 1, close - open - 1, "...");
  return text.substr(start);
}

}  // namespace boardtap::report
