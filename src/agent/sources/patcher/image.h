// Reads the image of a stub, as the host has made it.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "agent/sources/patcher/job.h"
#include "wire/plan/user_plan.h"

namespace boardtap::agent::patcher {

// Whether every offset in the image lies inside it. The rest need that.
bool is_valid(const wire::StubImage& image);
wire::StubHeader header_of(const wire::StubImage& image);
wire::StubPatch patch_of(const wire::StubImage& image, uint32_t which);
wire::StubSemaphore semaphore_of(const wire::StubImage& image, uint32_t which);

// Its bytes for a stub at `base`. None if a branch of it could not reach its target from there.
std::optional<std::string> relocated(const wire::StubImage& image, Word base, Word bias);

// The process's stub of that image, if an earlier run or this one has made it.
Stub* find_stub(PatchedProcess& process, const wire::StubImage& image, Word bias);

}  // namespace boardtap::agent::patcher
