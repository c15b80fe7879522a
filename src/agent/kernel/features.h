// Finds what the kernel can do with feature probes. Vendors backport, so versions say little.
#pragma once

#include "wire/protocol/facts.h"

namespace boardtap::agent {

// Call it only as root on a CPU that boardtap has probes for.
wire::Features try_features();

}  // namespace boardtap::agent
