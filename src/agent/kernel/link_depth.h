// How many processes, counting from the agent to its ancestors, carry its output.
#pragma once

#include <cstddef>

namespace boardtap::agent {

// By default, own_processes() takes as many as a plan has room for.
void limit_own_processes(size_t count);

}  // namespace boardtap::agent
