// Ways to put IR together that leave out what is not needed.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "compile/ir/ir.h"
#include "compile/lower/syntax.h"
#include "probes/site.h"

namespace boardtap::compile::lowering {

Node node_with(Op op, Type type, uint32_t index, std::vector<Node> args);

// `setup`, then `last`, whose value it has.
Node after(std::vector<Node> setup, Node last);
Node in_order(std::vector<Node> statements);

// `body` in a Block, if anything has to jump to its end.
Node leavable(uint32_t label, Node body);

// `body`, if the current process is the one that a process(PID) names. Its children have the probe
// too.
Node only_in_process(const probes::Site& site, Node body);

// Any operator of two operands but && and ||. Constants are folded, since a condition that is known
// decides which $variables are looked up.
Node combine(Operator op, Node a, Node b);

// What a condition will come to, if that is known. It may still have effects.
std::optional<bool> known_truth(const Node& condition);
// The effects of a condition whose truth is known, then `last`.
Node after_condition(Node condition, Node last);

// Whether it has one value throughout a hit, and costs little to evaluate again.
bool is_fixed(const Node& node);

}  // namespace boardtap::compile::lowering
