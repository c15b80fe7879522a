// From IR to a plan: runs the passes and the back ends.
#pragma once

#include "compile/back_end.h"
#include "compile/ir/placed_failure.h"
#include "compile/ir/places.h"
#include "symbols/kernel/kernel.h"

namespace boardtap::compile {

// The sites can be probed, but a handler cannot be compiled. Another engine may still serve.
struct CodeFailure : PlacedFailure {
  explicit CodeFailure(const PlacedFailure& failure) : PlacedFailure(failure) {}
};

// Throws PlacedFailure, which may be a CodeFailure.
Generated run_pipeline(ir::Program program, const Target& target, symbols::Kernel& kernel,
                       const Places& places, lang::Warnings& warnings);

// The part of that which needs no symbols: the passes over the IR, and the back ends.
Generated generate(ir::Program program, const Target& target);

}  // namespace boardtap::compile
