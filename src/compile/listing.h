// The text of -l and -L, in SystemTap's format.
#pragma once

#include <string>
#include <vector>

#include "compile/lower/lower.h"
#include "lang/diagnostic.h"
#include "lang/front_end.h"
#include "symbols/kernel/kernel.h"

namespace boardtap::compile {

// A sorted line for each alias and each site of a built-in point.
std::string format_listing(const std::vector<lang::ListedPoint>& points, bool with_variables,
                           const SiteLookup& sites, symbols::Kernel& kernel,
                           lang::Warnings& warnings);

}  // namespace boardtap::compile
