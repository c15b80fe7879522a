// Which globals can go into the kernel, and so which operations the kernel can do exactly.
//
// Handlers are atomic in the language, and 32-bit ARM has no usable BPF atomics. So a global goes
// to the kernel only where no lock is needed.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "compile/ir/ir.h"
#include "wire/plan/kernel_plan.h"
#include "wire/protocol/facts.h"

namespace boardtap::compile {

struct Share {
  wire::Sharing sharing = wire::Sharing::None;
  std::string why_not;  // For None, a clause to follow the global's name and "which".
};

// One for each global, judged by how the script uses it. Placement may still demote some.
std::vector<Share> share_globals(const ir::Program& program, const wire::Facts& facts);

// Why the kernel cannot do this one operation, as a clause that starts with "it".
std::optional<std::string> kernel_obstacle(const Node& node, const ir::Program& program,
                                           const std::vector<Share>& shares,
                                           const wire::Features& features);

}  // namespace boardtap::compile
