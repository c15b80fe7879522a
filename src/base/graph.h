// A directed graph over numbers, for the passes that follow calls or dependences.
#pragma once

#include <cstdint>
#include <vector>

namespace boardtap {

// The nodes that each node leads to.
using Graph = std::vector<std::vector<uint32_t>>;

// For each node, whether it is one of `pending` or they lead to it.
inline std::vector<bool> reachable(const Graph& graph, std::vector<uint32_t> pending) {
  std::vector<bool> reached(graph.size());
  while (!pending.empty()) {
    const uint32_t node = pending.back();
    pending.pop_back();
    if (reached[node]) continue;
    reached[node] = true;
    for (const uint32_t next : graph[node]) pending.push_back(next);
  }
  return reached;
}

}  // namespace boardtap
