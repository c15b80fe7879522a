// The tables by which a standalone file names the addresses of programs, and unwinds their stacks.
#pragma once

#include <string>
#include <vector>

#include "session/build/store.h"
#include "symbols/kernel/kernel.h"
#include "wire/protocol/standalone.h"

namespace boardtap::session {

struct ProgramNeeds {
  bool names = false;
  bool lines = false;
  bool unwinding = false;
};

// For the programs that are probed, pushed, run by -c or `named`, and those of their libraries that
// can be found. Throws Failure for one that is named and is not there.
std::vector<wire::ProgramTables> add_programs(symbols::Kernel& kernel,
                                              const std::vector<std::string>& named,
                                              const ProgramNeeds& needs, Store& store);

}  // namespace boardtap::session
