// What the stubs of all CPUs have in common. Offsets count from a stub's header.
#pragma once

#include <cstddef>
#include <cstdint>

#include "wire/plan/user_plan.h"

namespace boardtap::arch::stub {

inline constexpr int64_t kState = -int64_t{sizeof(wire::StubState)};
constexpr int64_t in_state(size_t offset) { return kState + static_cast<int64_t>(offset); }
inline constexpr int64_t kToken = in_state(offsetof(wire::StubState, token));

inline constexpr uint32_t kEndOfList = UINT32_MAX;  // Of selectors.

// Of the search for a thunk.
inline constexpr int32_t kMaxTries = 64;
inline constexpr uint32_t kHashFactor = 0x9e3779b1;

// Arguments of madvise and mmap.
inline constexpr uint32_t kDontNeed = 4;
inline constexpr uint32_t kDontNeedLocked = 24;
inline constexpr int32_t kExecutable = 4;
inline constexpr int32_t kPrivateAnonymous = 0x22;

}  // namespace boardtap::arch::stub
