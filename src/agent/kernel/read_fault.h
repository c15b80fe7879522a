// The error of a read that failed at the probe, worded alike in every placement.
#pragma once

#include <charconv>
#include <cstdint>
#include <string>

#include "agent/vm/value.h"

namespace boardtap::agent {

inline std::string hexadecimal(uint64_t value) {
  char digits[16];
  return "0x" + std::string(digits, std::to_chars(digits, digits + sizeof digits, value, 16).ptr);
}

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
