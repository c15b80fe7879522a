// Lowers a script for 32-bit ARM with no kernel at hand.
#pragma once

#include <string>

#include "compile/ir/ir.h"
#include "compile/ir/places.h"

namespace boardtap::compile {

// kernel.function stands for two sites, whatever its name, and kernel.trace("SYSTEM/NAME") for one.
// There are also begin, end, error, never and timer.
ir::Program lower_text(const std::string& text, Places& places);

}  // namespace boardtap::compile
