// Tells when a probe on a named function sees fewer calls, or more, than its name suggests.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "symbols/dwarf/source_pattern.h"
#include "symbols/kernel/kernel.h"

namespace boardtap::probes {

using Functions = std::vector<const symbols::Symbol*>;

// `copies` are the symbols of one function name. There is at least one.
// For a probe that has no sites on inlined calls.
std::optional<std::string> inlining_warning(const Functions& copies,
                                            const symbols::SourcePattern& pattern,
                                            symbols::Kernel& kernel);
std::optional<std::string> shared_code_warning(const Functions& copies, symbols::Kernel& kernel);

// None for a function that DWARF does not describe.
std::optional<symbols::Scope> scope_if_any(const symbols::Symbol& function,
                                           symbols::Kernel& kernel);

}  // namespace boardtap::probes
