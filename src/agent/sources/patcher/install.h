// Turns a process's stubs on and off, and writes and removes the branches to them.
//
// The order of the writes is such that the process runs on correctly from any one of them.
#pragma once

#include <cstdint>

#include "agent/sources/patcher/job.h"
#include "agent/sources/patcher/tracer.h"
#include "base/result.h"
#include "wire/plan/user_plan.h"

namespace boardtap::agent::patcher {

// The name of a process that looks after a run's patches.
inline constexpr const char* kPatcherName = "boardtap-patch";

// Does all that can be done while the process runs.
Status switch_on(PatchedProcess& process, Stub& stub, const wire::StubImage& image, uint32_t token);
// The threads that could be in 32-bit code there must be held.
Status add_branches(Tracer& tracer, const PatchedProcess& process, const Stub& stub,
                    const wire::StubImage& image);

void switch_off(const PatchedProcess& process, Stub& stub);
// From then on no stub of it makes a system call, wherever its threads are. Gives whether one of
// this run's was on.
bool silence(PatchedProcess& process);

// Takes out the patches that no living run owns, and with `own`, this process's.
Status take_out(Tracer& tracer, PatchedProcess& process, bool own);

// Does that in every process, holding each that has any. Gives whether it restored any code.
bool sweep(Tracer& tracer);

}  // namespace boardtap::agent::patcher
