// The subfolders of a library directory that are for one kernel version or one architecture.
#pragma once

#include <cstddef>

#include "lang/front_end.h"
#include "lang/source.h"

namespace boardtap::lang::parser {

// Higher for a file that should override others: 6.1.0/arm, 6.1.0, 6.1, arm, then the rest.
size_t specificity(const Source& source);

// False for a file that is meant for another board. Asks the board only about such subfolders.
bool is_for_board(const Source& source, const Options& options);

}  // namespace boardtap::lang::parser
