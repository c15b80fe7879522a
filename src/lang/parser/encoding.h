// Explains text that an editor, a web page or a wrong file name has made unfit to be a script.
#pragma once

#include <string_view>

#include "lang/parser/token.h"
#include "lang/source.h"

namespace boardtap::lang::parser {

// Throws if `source` is UTF-16, UTF-32, binary or too large.
void check_is_text(const Source& source);

// Throws an error that says what the character is, and what to type instead.
[[noreturn]] void refuse_stray(const Token& token);

bool has_curly_quote(std::string_view text);

}  // namespace boardtap::lang::parser
