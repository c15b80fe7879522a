// Turns the handlers of system calls into handlers of what the kernel has: a pair of tracepoints.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "compile/lower/entry.h"
#include "compile/lower/unit.h"
#include "probes/call_set.h"

namespace boardtap::compile::lowering {

struct CallHandler {
  size_t handler = 0;  // In the program.
  const probes::CallSet* set = nullptr;
  // At a return: the local that gets the call's key from its entry. Otherwise ir::kNone.
  uint32_t key = ir::kNone;
  bool unwinds = false;
};

// Has the entry save the call's key, and gives the local of `code` that gets it. A return then runs
// only if its entry was seen.
uint32_t save_call_key(EntryValues& entry, BodyLowering& code, const lang::Location& point);

void finish_system_calls(Unit& unit, const std::vector<CallHandler>& handlers);

}  // namespace boardtap::compile::lowering
