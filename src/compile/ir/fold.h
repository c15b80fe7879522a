// The rewrites that lowering and simplification share.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "compile/ir/ir.h"

namespace boardtap::compile {

// The value of an operator on two constants, where it has one that is safe to work out here.
std::optional<int64_t> calculate(Op op, int64_t a, int64_t b);
std::optional<int64_t> calculate(Op op, const std::string& a, const std::string& b);

// The value of an intrinsic that asks what kind of site it runs at. None for any other.
std::optional<int64_t> site_constant(Intrinsic id, const wire::Site& site);

// Removes jumps to the end of a block from the very end of that block. True if there were any.
bool drop_final_leaves(Node& node, uint32_t label);

}  // namespace boardtap::compile
