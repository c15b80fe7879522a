// A compiled script: everything the agent needs to run it.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "wire/plan/bytecode.h"
#include "wire/plan/capture_plan.h"
#include "wire/plan/globals.h"
#include "wire/plan/kernel_plan.h"
#include "wire/plan/limits.h"
#include "wire/plan/site.h"
#include "wire/plan/system_calls.h"
#include "wire/plan/user_plan.h"

namespace boardtap::wire {

inline constexpr uint32_t kNoFunction = UINT32_MAX;

struct Handler {
  Site site;
  uint32_t function = kNoFunction;  // In the bytecode. None if it runs wholly in the kernel.
};

// Errors name a place in the script by number. Only the host knows the text behind it.
using Place = uint32_t;
inline constexpr Place kNoPlace = 0;

struct Plan {
  Limits limits;
  std::vector<Global> globals;
  std::vector<Anchor> anchors;    // For the kernel addresses that handlers use.
  std::vector<Handler> handlers;  // In script order.
  Bytecode bytecode;
  KernelPlan kernel;
  CapturePlan capture;  // A plan has this or `kernel`.
  // From _stext: a Thumb-2 kernel's t16_emulate_push, if the host could not see that it is sound.
  std::optional<int64_t> unchecked_push;
  // Where a function under a return probe returns to, from _stext. 0 if it is not known.
  int64_t return_trampoline = 0;
  CallTable calls;  // Empty unless a handler names or shows a system call.
  StubPlan stubs;
};

}  // namespace boardtap::wire
