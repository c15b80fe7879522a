// Finds the processes through which the agent's output passes, by the descriptors that they hold.
#pragma once

#include <cstdint>
#include <vector>

namespace boardtap::agent {

// For a standalone file's agent, before it replaces the standard output that it has inherited. Its
// parent reads its output and, if it `prints`, passes that on.
void note_standalone_parent(bool prints);

// In order, such as the ssh server's process for this login, or the programs of a pipeline.
std::vector<uint32_t> output_readers();

}  // namespace boardtap::agent
