// The ARM routines that all the probes of a stub share.
#pragma once

#include <array>
#include <cstdint>

#include "arch/arm/stub/assembler.h"
#include "wire/plan/user_plan.h"

namespace boardtap::arch::arm {

// A probe pushes these, calls its routine, and pops them.
inline constexpr uint32_t kSaved = set_of({R0, R7, Ip, Lr});

// It follows the call, unless that is a hook's. The list of the entry's selectors follows it.
struct Record {
  uint32_t address;
  uint32_t to_end;      // From here to the code that goes on, with the Thumb bit.
  uint32_t to_returns;  // From here to the list of the return's selectors. 0 if there is none.
};

// Where the routine of each Hook is.
using Routines = std::array<uint32_t, 6>;

// Writes the routines and the thunks after the header, and fills in the header's entry for them.
Routines write_runtime(wire::StubHeader& header, bool has_exclusives, Assembler& code);

}  // namespace boardtap::arch::arm
