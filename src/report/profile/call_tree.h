// Stacks merged into a tree of functions.
#pragma once

#include <cstdint>
#include <unordered_map>
#include <utility>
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
    if (function >= latest_.size()) latest_.resize(function + 1, {kNone, kNone});
    auto& [last_parent, last] = latest_[function];
    if (last != kNone && last_parent == parent) return last;
    const auto [entry, is_new] =
        known_.try_emplace(uint64_t{parent} << 32 | function, nodes.size());
    if (is_new) nodes.push_back({parent, function});
    last_parent = parent;
    return last = entry->second;
  }

  std::vector<Node> nodes;

 private:
  std::unordered_map<uint64_t, uint32_t> known_;
  // Each function's last parent and node, which save most look-ups.
  std::vector<std::pair<uint32_t, uint32_t>> latest_;
};

}  // namespace boardtap::report
