// Value-set analysis: finds each value that a node may have, and so each address that a handler
// may read.
#pragma once

#include <cstdint>
#include <map>
#include <set>

#include "compile/capture/fetches.h"
#include "compile/capture/value_set.h"
#include "compile/ir/ir.h"

namespace boardtap::compile::capture {

// A node that can never run is in neither map.
struct HandlerValues {
  std::map<const Node*, ValueSet> values;
  std::map<const Node*, std::set<uint32_t>> reads;  // The fetches that may stand for a read.
};

// Adds to `fetches`. Throws PlacedFailure for a read that ftrace cannot make.
HandlerValues analyze_values(const ir::Function& handler, const ir::Program& program,
                             Fetches& fetches);

}  // namespace boardtap::compile::capture
