// Decides where each handler runs, and which globals go to the kernel with it.
#pragma once

#include <optional>
#include <set>
#include <vector>

#include "compile/back_end.h"
#include "compile/ir/ir.h"
#include "compile/placement/sharing.h"
#include "compile/placement/split.h"

namespace boardtap::compile {

struct Placed {
  std::vector<Placement> placements;          // One for each handler,
  std::vector<std::optional<Halves>> halves;  // and its halves if it is split.
  std::vector<Share> shares;                  // One for each global.
};

// The handlers of kernel probes must have been inlined and simplified.
Placed place(const ir::Program& program, const Target& target, const std::set<uint32_t>& too_large);

}  // namespace boardtap::compile
