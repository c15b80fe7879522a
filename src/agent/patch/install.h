// Puts stubs into a process whose threads are held, and takes their patches out.
//
// The order of the writes is such that the process runs on correctly from any one of them.
#pragma once

#include <cstdint>

#include "agent/patch/process.h"
#include "agent/patch/tracer.h"
#include "base/result.h"
#include "wire/user_plan.h"

namespace boardtap::agent::patch {

// The name of a process that looks after a run's patches.
inline constexpr const char* kPatcherName = "boardtap-patch";

// Whether every offset in the image lies inside it. The rest need that.
bool is_valid(const wire::StubImage& image);
wire::StubHeader header_of(const wire::StubImage& image);
wire::StubPatch patch_of(const wire::StubImage& image, uint32_t which);

// The process's stub of that image, if an earlier run or this one has made it.
Stub* find_stub(Process& process, const wire::StubImage& image, uint32_t bias);
// Whether the loader has mapped the data that the image's semaphores are in.
bool has_semaphores_mapped(const Process& process, const wire::StubImage& image, uint32_t bias);

Status install(Tracer& tracer, Process& process, const wire::StubImage& image, uint32_t bias,
               uint32_t token);

// Takes out the patches that no living run owns, and with `own`, this process's.
void take_out(Process& process, bool own);

// Does that in every process, holding each that has any. Gives whether it restored any code.
bool sweep(Tracer& tracer);

}  // namespace boardtap::agent::patch
