// How an interrupt ends a command on the host.
#pragma once

#include "base/failure.h"
#include "client/interrupt.h"

namespace boardtap::session {

// Thrown to leave a wait that the user has given up on.
struct Interrupted {};

inline void catch_interrupts() {
  constexpr unsigned kLastSeconds = 5;
  value_or_throw(client::catch_interrupts(kLastSeconds));
}

}  // namespace boardtap::session
