// What each IR operation does, apart from what its arguments do.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "compile/ir/ir.h"

namespace boardtap::compile {

// Reads registers or memory, which only the kernel can, and only at a probe.
bool reads_probe(const Node& node);

// Such a read that the agent can also make, for a begin, end, error or timer handler.
bool agent_can_read(const Node& node);

// Can end in an error that `catch` would see.
bool may_fail(const Node& node);

// Changes a variable, prints, jumps or counts an action.
bool has_effect(const Node& node);

// Whether a tree, or a function that it can reach, writes output or a warning.
bool prints(const Node& tree, const ir::Program& program);

// A whole tree that can be left out when its value is unused.
bool is_removable(const Node& tree);

bool writes_global(const Node& node);
std::optional<uint32_t> global_of(const Node& node, const ir::Program& program);

// The locals that a tree assigns, with one entry for each assignment.
std::vector<uint32_t> assigned_locals(const Node& tree, const ir::Program& program);

// Calls `visit` on every node of `tree` and of each function that it can reach.
template <class Visit>
void for_each_reachable(const Node& tree, const ir::Program& program, const Visit& visit) {
  std::vector<bool> seen(program.functions.size());
  std::vector<const Node*> pending{&tree};
  while (!pending.empty()) {
    const Node& node = *pending.back();
    pending.pop_back();
    visit(node);
    if (node.op == Op::Call && !seen[node.index]) {
      seen[node.index] = true;
      pending.push_back(&program.functions[node.index].body);
    }
    for (size_t i = node.args.size(); i-- > 0;) pending.push_back(&node.args[i]);
  }
}

// Whether any of those nodes is one of these operations or intrinsics.
bool reaches(const Node& tree, const ir::Program& program, auto... kinds) {
  bool found = false;
  for_each_reachable(tree, program, [&](const Node& node) { found |= node.is(kinds...); });
  return found;
}

}  // namespace boardtap::compile
