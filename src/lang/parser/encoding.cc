#include "lang/parser/encoding.h"

#include <fmt/core.h>

#include <algorithm>
#include <string>

#include "lang/diagnostic.h"
#include "lang/parser/limits.h"
#include "lang/utf8.h"

namespace boardtap::lang::parser {
namespace {

using namespace std::string_view_literals;

struct Lookalike {
  char32_t first;
  char32_t last;
  std::string_view name;
  std::string_view advice;
};

constexpr std::string_view kUseQuotes = "write strings between straight double quotes: \"text\"";
constexpr std::string_view kUseSpace = "replace it with an ordinary space";
constexpr std::string_view kUseMinus = "replace it with '-'";
constexpr std::string_view kDelete = "delete it";

constexpr Lookalike kLookalikes[] = {
    {'\'', '\'', "single quote", kUseQuotes},
    {'`', '`', "backquote", "if it is part of a Markdown code fence, delete that line"},
    {'\\', '\\', "backslash", "outside a string, quotes and line ends need no backslash"},
    {0xa0, 0xa0, "no-break space", kUseSpace},
    {0xab, 0xab, "angle quote", kUseQuotes},
    {0xad, 0xad, "soft hyphen", kDelete},
    {0xbb, 0xbb, "angle quote", kUseQuotes},
    {0x2000, 0x200a, "typographic space", kUseSpace},
    {0x200b, 0x200f, "invisible character", kDelete},
    {0x2010, 0x2015, "typographic dash", kUseMinus},
    {0x2018, 0x201f, "curly quote", kUseQuotes},
    {0x202f, 0x202f, "no-break space", kUseSpace},
    {0x2060, 0x2069, "invisible character", kDelete},
    {0x2212, 0x2212, "typographic minus sign", kUseMinus},
    {0x3000, 0x3000, "full-width space", kUseSpace},
    {0xff01, 0xff5e, "full-width character", "replace it with its ASCII form"},
};

// What Windows-1252 means by a byte, as far as kLookalikes cares.
char32_t from_windows_1252(char32_t byte) {
  if (byte >= 0x91 && byte <= 0x94) return 0x201c;
  return byte == 0x96 || byte == 0x97 ? 0x2013 : byte;
}

// Mostly ASCII text has a NUL in the same half of most of its units.
bool looks_like_utf16(std::string_view text) {
  const std::string_view start = text.substr(0, 512);
  size_t nuls[2] = {0, 0};
  for (size_t i = 0; i < start.size(); ++i) nuls[i % 2] += start[i] == '\0' ? 1 : 0;
  const auto [fewer, more] = std::minmax(nuls[0], nuls[1]);
  return more > start.size() / 5 && fewer <= more / 16;
}

std::string_view wide_encoding(std::string_view text) {
  if (text.starts_with("\xff\xfe\0\0"sv) || text.starts_with("\0\0\xfe\xff"sv)) return "UTF-32";
  const bool marked = text.starts_with("\xff\xfe") || text.starts_with("\xfe\xff");
  return marked || looks_like_utf16(text) ? "UTF-16" : "";
}

[[noreturn]] void refuse(const Source& source, const std::string& fault, std::string advice) {
  throw ScriptError(Location(), in_quotes(source.name) + " " + fault, {std::move(advice)});
}

}  // namespace

void check_is_text(const Source& source) {
  const std::string_view text = source.text;
  if (const std::string_view encoding = wide_encoding(text); !encoding.empty()) {
    refuse(source, fmt::format("is encoded as {}", encoding),
           fmt::format("save it as UTF-8, or convert it with: iconv -f {}{} -t UTF-8", encoding,
                       text[0] == '\0' && encoding == "UTF-16" ? "BE" : ""));
  }
  if (text.starts_with("\177ELF")) {
    refuse(source, "is a binary file (ELF), not a script",
           "name the script's text file; a program to run goes after -c, and a vmlinux after -r");
  }
  if (const size_t nul = text.find('\0'); nul != std::string_view::npos) {
    refuse(source, "is a binary file, not a script",
           fmt::format("a script is UTF-8 text, but this has a NUL byte at offset {}", nul));
  }
  if (text.size() > kMaxFileBytes) {
    refuse(source, fmt::format("is larger than {} MiB", kMaxFileBytes / kMebibyte),
           "that is the limit for one file: move functions to library files, and name their "
           "directory with -I");
  }
}

void refuse_stray(const Token& token) {
  const Character character = first_character(token.text);
  const auto code = static_cast<uint32_t>(character.code);
  std::string identity = fmt::format(" (U+{:04X})", code);
  if (!character.valid) identity = fmt::format(" (byte 0x{:02x}, which is not UTF-8)", code);
  if (code < 0x80 && !is_control(character)) identity.clear();

  const char32_t meant = character.valid ? character.code : from_windows_1252(character.code);
  for (const Lookalike& lookalike : kLookalikes) {
    if (meant < lookalike.first || meant > lookalike.last) continue;
    throw ScriptError(token.location, fmt::format("unexpected {}{}", lookalike.name, identity),
                      {std::string(lookalike.advice)});
  }
  throw ScriptError(token.location,
                    fmt::format("unexpected character {}{}", in_quotes(token.text), identity),
                    {"outside strings and comments, a script has only ASCII names and operators"});
}

bool has_curly_quote(std::string_view text) {
  return text.find("\u201c") != std::string_view::npos ||
         text.find("\u201d") != std::string_view::npos;
}

}  // namespace boardtap::lang::parser
