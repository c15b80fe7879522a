// Opens tracefs for a run that cannot do without it.
#pragma once

#include "base/result.h"
#include "linux/tracefs.h"
#include "wire/protocol/remedies.h"

namespace boardtap::agent {

inline Result<linux::Tracefs> require_tracefs() {
  if (auto tracefs = linux::Tracefs::open()) return std::move(*tracefs);
  return Error{"the board's kernel has no tracefs", wire::advice(wire::remedy::kKprobes)};
}

}  // namespace boardtap::agent
