#include "symbols/dwarf/source_pattern.h"

#include <fmt/core.h>
#include <fnmatch.h>

#include <algorithm>
#include <optional>

#include "base/failure.h"
#include "base/parse.h"
#include "symbols/dwarf/entries.h"
#include "symbols/elf/code_names.h"

namespace boardtap::symbols {
namespace {

bool matches(const std::string& pattern, std::string_view text) {
  return fnmatch(pattern.c_str(), std::string(text).c_str(), 0) == 0;
}

std::vector<LineRange> parse_lines(std::string_view text) {
  if (text == "*") return {{0, UINT32_MAX}};
  std::vector<LineRange> ranges;
  for (const std::string& item : split(text, ',')) {
    const size_t dash = item.find('-');
    const std::optional<uint32_t> first = parse_number<uint32_t>(item.substr(0, dash));
    const auto last =
        dash == std::string_view::npos ? first : parse_number<uint32_t>(item.substr(dash + 1));
    if (!first || !last || *last < *first) {
      throw Failure(
          fmt::format("'{}' is not a line number or a range of them", item),
          {"write :12, :12-20, :12,15-20 or :*, or +3 to count from the function's name"});
    }
    ranges.push_back({*first, *last});
  }
  return ranges;
}

}  // namespace

SourcePattern::SourcePattern(const std::string& text) : name(text.substr(0, text.find('@'))) {
  if (name.empty() || text.find('\0') != std::string::npos) {
    throw Failure("the probe point needs a function's name, or * for any");
  }
  if (name.size() == text.size()) {
    const size_t sign = name.find_last_of(":+");
    if (sign == std::string::npos || name.find("operator") < sign) return;
    if (sign > 0 && name.compare(sign - 1, 2, "::") == 0) return;
    throw Failure(fmt::format("'{}' has a line but no file", name),
                  {"write NAME@FILE:LINE, where NAME and FILE may be *"});
  }
  file = place = text.substr(name.size() + 1);
  const size_t mark = file.find_last_of(":+");
  // A plus sign can also be part of a path.
  if (mark != std::string::npos &&
      (file[mark] == ':' || file.find_first_of("./", mark) == std::string::npos)) {
    is_relative = file[mark] == '+';
    lines = parse_lines(std::string_view(file).substr(mark + 1));
    file.resize(mark);
  }
  while (file.starts_with("./")) file.erase(0, 2);
  if (file.empty()) throw Failure("a source file's name, or * for any, must follow the @");
}

bool SourcePattern::matches_name(std::string_view function) const {
  return has_wildcard(name) ? matches(name, function) : function == name;
}

bool SourcePattern::matches_qualified(std::string_view function) const {
  const auto is_match = [&](std::string_view text) { return text == name || matches_name(text); };
  if (function.find_first_of(":<") == std::string_view::npos) return is_match(function);
  return std::ranges::any_of(spellings_of(function), is_match);
}

bool SourcePattern::matches_symbol(std::string_view symbol) const {
  if (!symbol.starts_with("_Z") || name.starts_with("_Z")) return matches_name(symbol);
  const std::string whole = demangle(symbol);
  const std::string qualified = without_signature(whole);
  // It only passes a call on, and the function that it goes to counts it.
  if (qualified.find(" thunk to ") != std::string::npos) return false;
  if (name.find('(') == std::string::npos || name.ends_with("operator()")) {
    return matches_qualified(qualified);
  }
  // With parameters, a * is a pointer's.
  const auto tight = [](std::string text) {
    std::erase(text, ' ');
    return text;
  };
  const std::string text =
      "::" + tight(whole.substr(std::min(whole.find(qualified), whole.size())));
  return text.ends_with("::" + tight(name)) || text.ends_with("::" + tight(name) + "const");
}

bool SourcePattern::matches_file(std::string_view path) const {
  if (file.empty() || matches(file, path) || matches("*/" + file, path)) return true;
  // Paths are known from the top of the source tree, wherever the user keeps that.
  if (!file.starts_with('/')) return false;
  size_t start = file.size();
  for (auto parts = std::ranges::count(path, '/') + 1; parts > 0; --parts) {
    if (start == 0) return false;
    start = file.rfind('/', start - 1);
  }
  return matches(file.substr(start + 1), path);
}

std::vector<LineRange> SourcePattern::lines_from(uint32_t declared) const {
  std::vector<LineRange> ranges = lines;
  if (!is_relative) return ranges;
  for (LineRange& range : ranges) range = {range.first + declared, range.last + declared};
  return ranges;
}

bool SourcePattern::matches_lines(LineRange range, uint32_t declared) const {
  return lines.empty() || std::ranges::any_of(lines_from(declared), [&](LineRange wanted) {
           return wanted.first <= range.last && range.first <= wanted.last;
         });
}

bool has_wildcard(std::string_view pattern) {
  return pattern.find_first_of("*?[") != std::string_view::npos;
}

}  // namespace boardtap::symbols
