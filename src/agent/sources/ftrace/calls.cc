#include "agent/sources/ftrace/calls.h"

#include <algorithm>

namespace boardtap::agent::ftrace {

void Calls::enter(const Caller& caller, uint64_t frame, uint64_t sign) {
  std::vector<Call>& stack = stacks_[caller];
  // A call in this frame has ended unseen, and with it those that it made.
  stack.erase(std::ranges::find(stack, frame, &Call::frame), stack.end());
  stack.push_back({frame, sign});
}

uint64_t Calls::leave(const Caller& caller, uint64_t sign) {
  const auto found = stacks_.find(caller);
  if (found == stacks_.end()) return 0;
  std::vector<Call>& stack = found->second;
  for (size_t depth = stack.size(); depth-- > 0;) {
    if (stack[depth].sign != sign) continue;
    const uint64_t frame = stack[depth].frame;
    stack.resize(depth);
    if (depth == 0) stacks_.erase(found);
    return frame;
  }
  return 0;
}

}  // namespace boardtap::agent::ftrace
