// Links the script's probes with all that they use of the library, into a program not yet typed.
//
// Until later passes fill them in, a type that is not declared is Void, the capacity of a global
// with no declared size is 0, and a Histogram still has its bounds as arguments.
#pragma once

#include <vector>

#include "lang/analysis/bindings.h"
#include "lang/analysis/declarations.h"
#include "lang/analysis/points.h"
#include "lang/program.h"

namespace boardtap::lang {

Program link_script(const Declarations& declarations, PointExpander& expander,
                    const Binder& binder);

// With one handler for each route, which holds only the prologues of its aliases.
Program link_prologues(const Declarations& declarations, const std::vector<BoundRoute>& routes);

}  // namespace boardtap::lang
