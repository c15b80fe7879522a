#include "link/text.h"

#include <algorithm>

#include "base/parse.h"

namespace boardtap::link {

std::string shell_word(std::string_view text) {
  std::string word = "'";
  for (const char c : text) {
    if (c == '\'') {
      word += "'\\''";
    } else {
      word += c;
    }
  }
  return word + "'";
}

std::vector<std::string> last_lines(std::string_view text, size_t count) {
  constexpr size_t kMaxLineLength = 300;
  std::vector<std::string> lines = split(text, '\n');
  for (std::string& line : lines) line.erase(line.find_last_not_of(" \t\r") + 1);
  std::erase(lines, "");
  lines.erase(lines.begin(), lines.end() - static_cast<ptrdiff_t>(std::min(count, lines.size())));
  for (std::string& line : lines) {
    line = printable(line.substr(0, kMaxLineLength)) + (line.size() > kMaxLineLength ? "..." : "");
  }
  return lines;
}

std::optional<int> positive_number(std::string_view text, int highest) {
  const std::optional<int> number = parse_number<int>(text);
  return number && *number >= 1 && *number <= highest ? number : std::nullopt;
}

}  // namespace boardtap::link
