// The kernel's side of a run that has no BPF: ftrace records each hit, and the VM runs its
// handlers.
#pragma once

#include <memory>

#include "agent/sources/bpf/probes.h"

namespace boardtap::agent::capture {

// As KernelProbes::attach, for a plan that has a CapturePlan.
Result<std::unique_ptr<KernelProbes>> attach(const wire::Plan& plan, const wire::Facts& facts,
                                             Vm& vm, Run& run);

}  // namespace boardtap::agent::capture
