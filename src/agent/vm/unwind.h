// Turns the copy of a kernel stack into the addresses of its frames.
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "agent/vm/environment.h"
#include "base/result.h"
#include "wire/plan/plan.h"

namespace boardtap::agent {

// Stands where frames are, or may be, missing.
inline constexpr uint64_t kMissingFrames = 0;

// `copy` starts with a wire::StackCopy. The innermost frame comes first.
Result<std::vector<uint64_t>> unwind(std::string_view copy, const wire::Site& site,
                                     Environment& environment);

}  // namespace boardtap::agent
