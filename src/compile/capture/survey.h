// Follows a handler every way that it can go, to find each address that it may read.
#pragma once

#include <cstdint>
#include <map>
#include <set>

#include "compile/capture/fetches.h"
#include "compile/capture/known.h"
#include "compile/ir/ir.h"

namespace boardtap::compile::capture {

// A node that can never run is in neither map.
struct Survey {
  std::map<const ir::Node*, Known> values;
  std::map<const ir::Node*, std::set<uint32_t>> reads;  // The fetches that may stand for a read.
};

// Adds to `fetches`. Throws PlacedFailure for a read that ftrace cannot make.
Survey survey(const ir::Function& handler, const ir::Program& program, Fetches& fetches);

}  // namespace boardtap::compile::capture
