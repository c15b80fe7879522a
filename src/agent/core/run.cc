#include "agent/core/run.h"

namespace boardtap::agent {

std::string counted(uint64_t count, const char* noun) {
  return std::to_string(count) + " " + noun + (count == 1 ? "" : "s");
}

}  // namespace boardtap::agent
