// Names the addresses of processes, for usymname() and its kin.
#pragma once

#include <cstdint>

#include "agent/host.h"
#include "agent/unwind/programs.h"
#include "agent/vm/value.h"
#include "base/result.h"

namespace boardtap::agent::user {

// Intrinsic::UserSymbol, for a hit at `time`.
Result<Value> name_address(const Value* arguments, uint64_t time, unwinding::Programs& programs,
                           Host& host);

}  // namespace boardtap::agent::user
