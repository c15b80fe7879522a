// The program that the agent's VM runs.
#pragma once

#include <tuple>

namespace boardtap::wire {

struct Bytecode {
  static auto fields(auto& /*s*/) { return std::tie(); }
};

}  // namespace boardtap::wire
