// A compiled script: everything the agent needs to run it.
#pragma once

#include <cstdint>
#include <string>
#include <tuple>
#include <vector>

#include "wire/bytecode.h"
#include "wire/globals.h"
#include "wire/kernel_plan.h"
#include "wire/limits.h"

namespace boardtap::wire {

enum class Trigger : uint8_t { Begin, End, Error, Timer, KernelEntry, KernelReturn };

constexpr bool in_kernel(Trigger trigger) {
  return trigger == Trigger::KernelEntry || trigger == Trigger::KernelReturn;
}

// Where and when a handler runs.
struct Site {
  Trigger trigger = Trigger::Begin;
  std::string point;        // pp(): the resolved probe point.
  std::string name;         // pn(): the probe point as the script names it.
  std::string function;     // ppfunc()
  int64_t sequence = 0;     // Begin, End and Error run in rising order of this, then script order.
  uint64_t period_ns = 0;   // Timer
  uint64_t jitter_ns = 0;   // Timer: each period is longer or shorter by up to this much.
  int64_t text_offset = 0;  // Kernel sites: the distance from _stext, which KASLR does not change.
  uint32_t active_returns = 0;  // KernelReturn: .maxactive(N). 0 leaves it to the limits.
  bool optional = false;        // A wildcard found it, so the run goes on if the kernel refuses it.
  static auto fields(auto& s) {
    return std::tie(s.trigger, s.point, s.name, s.function, s.sequence, s.period_ns, s.jitter_ns,
                    s.text_offset, s.active_returns, s.optional);
  }
};

inline constexpr uint32_t kNoFunction = UINT32_MAX;

struct Handler {
  Site site;
  uint32_t function = kNoFunction;  // In the bytecode. None if it runs wholly in the kernel.
  static auto fields(auto& s) { return std::tie(s.site, s.function); }
};

// Errors name a place in the script by number. Only the host knows the text behind it.
using Place = uint32_t;
inline constexpr Place kNoPlace = 0;

struct Plan {
  Limits limits;
  std::vector<Global> globals;
  std::vector<Handler> handlers;  // In script order.
  Bytecode bytecode;
  KernelPlan kernel;
  static auto fields(auto& s) {
    return std::tie(s.limits, s.globals, s.handlers, s.bytecode, s.kernel);
  }
};

}  // namespace boardtap::wire
