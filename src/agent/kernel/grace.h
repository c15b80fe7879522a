// Waiting for the handlers that are running on other CPUs, or have been preempted.
#pragma once

#include <cstdint>

namespace boardtap::agent {

// On return, every handler that had started before the call has finished.
void wait_out_handlers(uint32_t cpus);

// On 32-bit ARM a kprobe starts as a trap, at twice the cost of the jump that the kernel soon makes
// of it. Returns once it has, which is at once on a kernel that does not.
void wait_for_jumps();

}  // namespace boardtap::agent
