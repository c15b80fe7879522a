// What the compiler knows of a site in a program.
#pragma once

#include <optional>
#include <string>

#include "probes/family.h"
#include "symbols/user/markers.h"
#include "symbols/user/program.h"
#include "wire/plan/site.h"

namespace boardtap::probes {

struct UserPlace {
  symbols::Program* program = nullptr;
  std::string head;  // Of its points: process("PATH"), and any .library("PATH").
  wire::UserProbe wire;
  std::optional<symbols::Marker> marker;
  // The point names its path, which has another file now. A handler need not fit it.
  bool is_replaced = false;
};

// The sites in one file. `rest` is what follows `file.head` in the point. Throws Unreadable.
Match match_in_program(const UserPlace& file, const lang::ProbePoint& rest);

}  // namespace boardtap::probes
