// What --explain says of where handlers run.
#pragma once

#include <string>
#include <vector>

#include "compile/compile.h"

namespace boardtap::session {

// A line for each site, but only one for the many sites of a probe that are placed alike.
std::vector<std::string> explain(const compile::Compiled& compiled);

}  // namespace boardtap::session
