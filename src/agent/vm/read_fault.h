// The error of a read that failed at the probe, worded alike in every placement.
#pragma once

#include <cstdint>

#include "agent/vm/value.h"
#include "base/parse.h"

namespace boardtap::agent {

inline HandlerError read_fault(bool user, uint64_t address, wire::Place place = wire::kNoPlace) {
  if (user) {
    return {"cannot read user memory at " + hexadecimal(address),
            "the address is wrong, or its page is not in memory yet; try and catch let a script "
            "go on",
            place};
  }
  return {"cannot read kernel memory at " + hexadecimal(address),
          "test the pointer first, or use try and catch; a process's memory needs the user_* "
          "functions",
          place};
}

}  // namespace boardtap::agent
