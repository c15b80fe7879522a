// Stacks merged into a tree of functions.
#pragma once

#include <cstdint>
#include <unordered_map>
#include <vector>

#include "report/profile/cells.h"

namespace boardtap::report {

class CallTree {
 public:
  struct Node {
    uint32_t parent = kNone;  // Lower than its own index.
    uint32_t function = 0;
    Costs costs;
  };

  // Made if it is new. A parent of kNone gives a root.
  uint32_t child(uint32_t parent, uint32_t function) {
    const auto [entry, is_new] =
        known_.try_emplace(uint64_t{parent} << 32 | function, nodes.size());
    if (is_new) nodes.push_back({parent, function});
    return entry->second;
  }

  // The node of a whole stack, whose root is its outermost function.
  uint32_t add(const Profile& profile, uint32_t stack);

  std::vector<Node> nodes;

 private:
  std::unordered_map<uint64_t, uint32_t> known_;
  std::vector<uint32_t> lines_;
};

}  // namespace boardtap::report
