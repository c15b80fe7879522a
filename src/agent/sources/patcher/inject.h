// Maps a stub into a process, near the code that it serves.
#pragma once

#include "agent/sources/patcher/job.h"
#include "agent/sources/patcher/tracer.h"
#include "base/result.h"
#include "wire/plan/user_plan.h"

namespace boardtap::agent::patcher {

// `tid` is held, and makes the system calls. The other threads may run. `process` is read again.
Status inject(Tracer& tracer, pid_t tid, PatchedProcess& process, const wire::StubImage& image,
              Word bias);

}  // namespace boardtap::agent::patcher
