// The library file that gives a script its argc and argv.
#pragma once

#include <string>
#include <vector>

#include "lang/source.h"
#include "lang/syntax.h"

namespace boardtap::lang {

syntax::File arguments_file(const std::vector<std::string>& arguments, Sources& sources);

}  // namespace boardtap::lang
