// Looks for the fault of arch/push_emulation.h in the running kernel, with no kprobe.
#pragma once

#include <cstdint>

#include "base/result.h"

namespace boardtap::agent {

// Fails if the kernel has it. `emulation` is Plan::unchecked_push.
Status check_push_emulation(int64_t emulation, uint32_t cpus);

}  // namespace boardtap::agent
