// What each IR operation does, apart from what its arguments do.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "compile/ir/ir.h"

namespace boardtap::compile {

// Reads registers or memory, which only the kernel can, and only at a probe.
bool reads_probe(const ir::Node& node);

// Such a read that the agent can also make, for a begin, end, error or timer handler.
bool agent_can_read(const ir::Node& node);

// Can end in an error that `catch` would see.
bool may_fail(const ir::Node& node);

// Changes a variable, prints, jumps or counts an action.
bool has_effect(const ir::Node& node);

// Writes output or a warning.
bool prints(const ir::Node& node);

// A whole tree that can be left out when its value is unused.
bool is_removable(const ir::Node& tree);

bool writes_global(const ir::Node& node);
std::optional<uint32_t> global_of(const ir::Node& node, const ir::Program& program);

// The locals that a tree assigns, with one entry for each assignment.
std::vector<uint32_t> assigned_locals(const ir::Node& tree, const ir::Program& program);

// Calls `visit` on every node of `tree` and of each function that it can reach.
template <class Visit>
void for_each_reachable(const ir::Node& tree, const ir::Program& program, const Visit& visit) {
  std::vector<bool> seen(program.functions.size());
  std::vector<const ir::Node*> pending{&tree};
  while (!pending.empty()) {
    const ir::Node& node = *pending.back();
    pending.pop_back();
    visit(node);
    if (node.op == ir::Op::Call && !seen[node.index]) {
      seen[node.index] = true;
      pending.push_back(&program.functions[node.index].body);
    }
    for (size_t i = node.args.size(); i-- > 0;) pending.push_back(&node.args[i]);
  }
}

template <class Test>
bool any_reachable(const ir::Node& tree, const ir::Program& program, const Test& test) {
  bool found = false;
  for_each_reachable(tree, program, [&](const ir::Node& node) { found = found || test(node); });
  return found;
}

}  // namespace boardtap::compile
