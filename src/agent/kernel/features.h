// Finds what the kernel can do with feature probes. Vendors backport, so versions say little.
#pragma once

#include "wire/protocol/facts.h"

namespace boardtap::agent {

// Call it only as root on a CPU that boardtap has probes for.
wire::Features try_features();

// A harmless way to fire task/task_rename: it gives this thread the name that it has.
void rename_self();

}  // namespace boardtap::agent
