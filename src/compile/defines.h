// Reads the -D options, which set the limits of a run under SystemTap's names.
#pragma once

#include <string>
#include <vector>

#include "lang/diagnostic.h"
#include "wire/plan/limits.h"
#include "wire/protocol/facts.h"

namespace boardtap::compile {

struct Defines {
  wire::Limits limits;
  bool sets_nesting = false;       // Otherwise the script's own calls decide that limit.
  bool first_instruction = false;  // A function's entry is probed there, whatever that costs.
};

// Each is "NAME=VALUE", or "NAME" for a value of 1. Throws Failure.
Defines read_defines(const std::vector<std::string>& defines, arch::Cpu cpu,
                     lang::Warnings& warnings);

}  // namespace boardtap::compile
