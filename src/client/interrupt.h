// Ctrl-C, and the other signals that ask boardtap to end.
#pragma once

#include "base/result.h"

namespace boardtap::client {

inline constexpr int kInterruptedStatus = 130;

// From here on SIGINT, SIGTERM and SIGHUP are counted, and a write to a closed pipe just fails.
// After a second interrupt, code that is not watching for one has `last_seconds` before the exit.
Status catch_interrupts(unsigned last_seconds);

// Readable from a signal until the next call of interrupts(). -1 before catch_interrupts().
int interrupt_descriptor();
// 1 asks for an orderly end. 2 or more gives up on it.
int interrupts();

}  // namespace boardtap::client
