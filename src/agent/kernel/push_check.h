// Looks for the faults of arch/push_emulation.h in the running kernel, with no kprobe.
#pragma once

#include <cstdint>

#include "base/result.h"
#include "linux/tracefs.h"
#include "wire/plan/site.h"

namespace boardtap::agent {

// Fails if the kernel has the first. `emulation` is Plan::unchecked_push.
Status check_push_emulation(int64_t emulation);
// Fails if a kprobe there would meet the second on this CPU.
Status check_lone_push(const linux::Tracefs& tracefs, const wire::Site& site);

}  // namespace boardtap::agent
