#include "lang/parser/encoding.h"

#include <fmt/core.h>

#include <string>

#include "base/unicode.h"
#include "lang/diagnostic.h"
#include "lang/parser/limits.h"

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

std::string_view wide_encoding(std::string_view text) {
  if (text.starts_with("\xff\xfe\0\0"sv) || text.starts_with("\0\0\xfe\xff"sv)) return "UTF-32";
  return text.starts_with("\xff\xfe") || text.starts_with("\xfe\xff") ? "UTF-16" : "";
}

[[noreturn]] void refuse(const Source& source, const std::string& fault, std::string advice) {
  throw ScriptError(Location(), in_quotes(source.name) + " " + fault, {std::move(advice)});
}

}  // namespace

void check_is_text(const Source& source) {
  const std::string_view text = source.text;
  if (const std::string_view encoding = wide_encoding(text); !encoding.empty()) {
    refuse(source, fmt::format("is encoded as {}", encoding),
           fmt::format("save it as UTF-8, or convert it with: iconv -f {} -t UTF-8", encoding));
  }
  if (text.starts_with("\177ELF")) {
    refuse(source, "is a binary file (ELF), not a script",
           "name the script's text file; a program to run goes after -c, and a vmlinux after -r");
  }
  if (const size_t nul = text.find('\0'); nul != std::string_view::npos) {
    refuse(source, "is a binary file, not a script",
           fmt::format("a script is UTF-8 text, but this has a NUL byte at offset {}; if it is "
                       "UTF-16, save it as UTF-8",
                       nul));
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
  if (!character.valid) {
    throw ScriptError(token.location,
                      fmt::format("unexpected byte 0x{:02x}, which is not UTF-8", code),
                      {"save the script as UTF-8; if this is a curly quote or a dash, type a "
                       "straight quote or '-'"});
  }
  const std::string identity =
      is_printable_ascii(token.text[0]) ? "" : fmt::format(" (U+{:04X})", code);
  for (const Lookalike& lookalike : kLookalikes) {
    if (code < lookalike.first || code > lookalike.last) continue;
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
