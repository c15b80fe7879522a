// Waiting for the handlers that are running on other CPUs.
#pragma once

#include <cstdint>

namespace boardtap::agent {

// On return, every kprobe handler that had started before the call has finished.
void wait_out_handlers(uint32_t cpus);

}  // namespace boardtap::agent
