// The text by which a probe point names code: NAME[@FILE[:LINES]] or NAME@FILE+LINES.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace boardtap::symbols {

struct LineRange {
  uint64_t first = 0;
  uint64_t last = 0;
};

struct SourcePattern {
  // Throws Failure if it is malformed.
  explicit SourcePattern(const std::string& text);

  bool matches_name(std::string_view function) const;
  // In a program, where it may be a name of C++, mangled, whole or without its scopes.
  bool matches_symbol(std::string_view symbol) const;
  bool matches_qualified(std::string_view function) const;
  bool matches_file(std::string_view path) const;
  // As line numbers, for a function that is declared on line `declared`.
  std::vector<LineRange> lines_from(uint32_t declared) const;
  // Whether it names no lines, or some of `range`.
  bool matches_lines(LineRange range, uint32_t declared) const;

  std::string name;
  std::string file;   // Empty for any.
  std::string place;  // All that follows the @.
  std::vector<LineRange> lines;
  bool is_relative = false;
};

bool has_wildcard(std::string_view pattern);

}  // namespace boardtap::symbols
