// Says why a name is not that of a kernel function, and what to write instead.
#pragma once

#include <string>

#include "probes/family.h"
#include "symbols/kernel.h"

namespace boardtap::probes {

// `name` may be a pattern.
Match explain_missing_function(const std::string& name, symbols::Kernel& kernel);

bool has_wildcard(const std::string& name);

}  // namespace boardtap::probes
