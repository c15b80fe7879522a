// Writes a parsed script as text that parses to the same thing.
#pragma once

#include <string>

#include "lang/syntax.h"

namespace boardtap::lang::parser {

std::string print_file(const syntax::File& file);

}  // namespace boardtap::lang::parser
