// Checks a plan once, so that the VM can trust every index in it.
#pragma once

#include <cstdint>
#include <span>

#include "base/result.h"
#include "wire/plan/plan.h"
#include "wire/runtime/format.h"

namespace boardtap::agent {

inline constexpr uint32_t kMaxStringSize = 1 << 20;

// `formats` are the plan's, parsed.
Status verify(const wire::Plan& plan, std::span<const wire::Format> formats);

}  // namespace boardtap::agent
