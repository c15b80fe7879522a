// Turns the copy of a kernel stack into the addresses of its frames.
#pragma once

#include <cstdint>
#include <functional>
#include <string_view>
#include <vector>

#include "base/result.h"
#include "wire/plan/plan.h"
#include "wire/protocol/unwind_table.h"

namespace boardtap::agent::unwind {

// Stands where frames are, or may be, missing.
inline constexpr uint64_t kMissingFrames = 0;

using DescribeFrame = std::function<wire::KernelFrameInfo(uint64_t address, bool is_return)>;

// `copy` starts with a wire::StackCopy. The innermost frame comes first.
Result<std::vector<uint64_t>> unwind_kernel(std::string_view copy, const wire::Site& site,
                                            const arch::Architecture& cpu,
                                            const DescribeFrame& describe);

}  // namespace boardtap::agent::unwind
