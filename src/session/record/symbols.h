// Keeps /proc/kallsyms, which takes a serial line over a minute, from crossing it more than once.
#pragma once

#include <string>

#include "symbols/kernel/kernel.h"

namespace boardtap::session {

// Whether kernel.symbols() needs nothing from the board.
bool has_symbols_at_hand(symbols::Kernel& kernel);

// `kallsyms` is what the agent has sent. If `is_partial`, this adds the lines that it left out.
// Otherwise it keeps them for the next run.
void share_symbols(symbols::Kernel& kernel, bool is_partial, std::string& kallsyms);

}  // namespace boardtap::session
