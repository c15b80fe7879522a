// Tells scalars from arrays and values from statistics, by how each global is used.
#pragma once

#include "lang/program.h"

namespace boardtap::lang {

// Gives a statistic the type Stat, and an array a Void for each of its keys. Throws if two uses of
// a global disagree.
void settle_global_kinds(Program& program);

}  // namespace boardtap::lang
