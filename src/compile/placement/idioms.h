// Placement that first rewrites common idioms into forms which the kernel can accumulate.
#pragma once

#include <optional>
#include <set>

#include "compile/placement/placement.h"

namespace boardtap::compile {

struct PlacedWithIdioms {
  Placed placed;
  std::optional<ir::Program> rewritten;  // If there is one, `placed` is about it.
};

// As place(). Two idioms need no lock, though they look as if they did:
//
//   if (x > most) most = x    becomes `most <<< x`, of which the agent keeps the largest
//   calls[name]++             is keyed by the system call's number, which the agent names
//
// A global is rewritten only if every probe that uses it that way then runs wholly in the kernel.
PlacedWithIdioms place_with_idioms(const ir::Program& program, const Target& target,
                                   const std::set<uint32_t>& too_large);

}  // namespace boardtap::compile
