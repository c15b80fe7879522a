#include "lang/diagnostic.h"

#include <fmt/core.h>

#include <algorithm>
#include <clocale>
#include <cwchar>

#include "base/parse.h"

namespace boardtap::lang {
namespace {

constexpr size_t kWindowBytes = 160;  // Of a longer line, only this much is shown.
constexpr size_t kTabWidth = 8;
constexpr size_t kMaxQuoteLength = 200;
constexpr size_t kMaxExpansionNotes = 4;

bool continues_character(char byte) { return (static_cast<unsigned char>(byte) & 0xc0) == 0x80; }

struct Line {
  size_t number = 1;
  std::string_view text;
  size_t offset = 0;  // Of the location, in `text`.
};

Line line_of(const Location& location) {
  std::string_view text = location.source->text;
  size_t offset = std::min<size_t>(location.offset, text.size());
  if (text.starts_with(kByteOrderMark)) {
    text.remove_prefix(kByteOrderMark.size());
    offset -= std::min(offset, kByteOrderMark.size());
  }
  Line line;
  size_t start = 0;
  for (size_t end = text.find('\n'); end < offset; end = text.find('\n', start)) {
    start = end + 1;
    ++line.number;
  }
  line.text = text.substr(start, text.find('\n', start) - start);
  if (line.text.ends_with('\r')) line.text.remove_suffix(1);
  line.offset = std::min(offset - start, line.text.size());
  return line;
}

std::string position_in(const Source& source, const Line& line) {
  const std::string_view before = line.text.substr(0, line.offset);
  const size_t column = before.size() - std::ranges::count_if(before, continues_character) + 1;
  return fmt::format("{}:{}:{}", printable(source.name), line.number, column);
}

// How many cells of a terminal it takes, whatever the user's locale is.
size_t display_width(char32_t code) {
  static const locale_t kUtf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", nullptr);
  const locale_t before = uselocale(kUtf8);
  const int width = wcwidth(static_cast<wchar_t>(code));
  uselocale(before);
  return width < 0 ? 1 : width;
}

// Text as the terminal will show it, and how many cells it has taken.
struct Row {
  std::string shown;
  size_t width = 0;

  void add_plain(std::string_view ascii) {
    shown += ascii;
    width += ascii.size();
  }

  void add(std::string_view text) {
    while (!text.empty()) {
      const Character character = first_character(text);
      if (text[0] == '\t') {
        add_plain(std::string(kTabWidth - width % kTabWidth, ' '));
      } else if (is_control(character)) {
        add_plain(printable(text.substr(0, character.size)));
      } else {
        shown += text.substr(0, character.size);
        width += display_width(character.code);
      }
      text.remove_prefix(character.size);
    }
  }
};

// The start of the character that holds byte `at`.
size_t character_start(std::string_view text, size_t at) {
  for (int i = 0; i < 3 && at > 0 && at < text.size() && continues_character(text[at]); ++i) --at;
  return at;
}

// Notes hold excerpts, so their line breaks stay. The last line gets one too.
std::string printable_lines(std::string_view text) {
  std::string result;
  for (const std::string& line : split(text, '\n')) result += printable(line) + '\n';
  return result;
}

// A script with no name is one that boardtap wrote, and the user has never seen.
bool is_shown(const Location& location) {
  return location.source != nullptr && !location.source->name.empty();
}

std::vector<std::string> expansion_notes(const Location& location) {
  std::vector<std::string> notes;
  if (!is_shown(location.written())) return notes;
  for (const Expansion* at = location.expansion; at != nullptr; at = at->call.expansion) {
    const bool outermost = at->call.expansion == nullptr;
    if (notes.size() + 1 >= kMaxExpansionNotes && !outermost) continue;
    const char* what = at->name.starts_with('$') ? "script argument" : "macro";
    notes.push_back(
        note_at(at->call, fmt::format("in expansion of {} {}", what, in_quotes(at->name))));
  }
  return notes;
}

}  // namespace

std::string position(const Location& location) {
  return is_shown(location) ? position_in(*location.source, line_of(location)) : "";
}

std::string excerpt(const Location& location) {
  if (!is_shown(location)) return "";
  const Line line = line_of(location);
  const std::string_view text = line.text;
  size_t from = 0;
  size_t to = text.size();
  if (text.size() > kWindowBytes) {
    from = character_start(text, line.offset - std::min(line.offset, kWindowBytes / 2));
    to = character_start(text, std::min(from + kWindowBytes, text.size()));
  }
  const size_t marked_end = std::min(line.offset + location.length, to);

  Row row;
  if (from > 0) row.add_plain("...");
  row.add(text.substr(from, line.offset - from));
  const size_t indent = row.width;
  row.add(text.substr(line.offset, marked_end - line.offset));
  const size_t tildes = std::max<size_t>(row.width - indent, 1) - 1;
  row.add(text.substr(marked_end, to - marked_end));
  if (to < text.size()) row.add_plain("...");

  const std::string number = std::to_string(line.number);
  return fmt::format("  {}\n  {} | {}\n  {} | {}^{}", position_in(*location.source, line), number,
                     row.shown, std::string(number.size(), ' '), std::string(indent, ' '),
                     std::string(tildes, '~'));
}

std::string note_at(const Location& location, const std::string& text) {
  return is_shown(location) ? text + '\n' + excerpt(location) : text;
}

std::string in_quotes(std::string_view text) {
  if (text.size() <= kMaxQuoteLength) return "'" + printable(text) + "'";
  return "'" + printable(text.substr(0, character_start(text, kMaxQuoteLength))) + "...'";
}

Diagnostic::Diagnostic(const Location& location, std::string text, std::vector<std::string> advice)
    : message(std::move(text)), excerpt(lang::excerpt(location)), notes(expansion_notes(location)) {
  for (std::string& note : advice) notes.push_back(std::move(note));
}

std::string Diagnostic::render(std::string_view severity) const {
  std::string report = fmt::format("{}: {}\n", severity, printable(message));
  if (!excerpt.empty()) report += excerpt + '\n';
  for (const std::string& note : notes) report += "note: " + printable_lines(note);
  return report;
}

}  // namespace boardtap::lang
