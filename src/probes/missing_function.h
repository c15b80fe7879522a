// Says why a probe point names no kernel code, and what to write instead.
#pragma once

#include <string>

#include "probes/family.h"
#include "symbols/dwarf/source_pattern.h"

namespace boardtap::probes {

// There is neither a board nor a vmlinux.
Match explain_no_kernel();

// No function's symbol matches `name`, which may have wildcards.
Match explain_missing_function(const std::string& name, const Context& context);

// No function has both the pattern's name and its place in the source.
Match explain_missing_source(const symbols::SourcePattern& pattern, const Context& context);

}  // namespace boardtap::probes
