// Ways to put IR together that leave out what is not needed.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "compile/ir/ir.h"
#include "compile/lower/syntax.h"

namespace boardtap::compile::lowering {

ir::Node node_with(ir::Op op, ir::Type type, uint32_t index, std::vector<ir::Node> args);

// `setup`, then `last`, whose value it has.
ir::Node after(std::vector<ir::Node> setup, ir::Node last);
ir::Node in_order(std::vector<ir::Node> statements);

// `body` in a Block, if anything has to jump to its end.
ir::Node leavable(uint32_t label, ir::Node body);

// Any operator of two operands but && and ||. Constants are folded, since a condition that is known
// decides which $variables are looked up.
ir::Node combine(lang::Operator op, ir::Node a, ir::Node b);

// What a condition will come to, if that is known. It may still have effects.
std::optional<bool> known_truth(const ir::Node& condition);
// The effects of a condition whose truth is known, then `last`.
ir::Node after_condition(ir::Node condition, ir::Node last);

// Whether it has one value throughout a hit, and costs little to evaluate again.
bool is_fixed(const ir::Node& node);

}  // namespace boardtap::compile::lowering
