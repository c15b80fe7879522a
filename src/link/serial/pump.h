// The host's counterpart of the relay: a process that joins its standard streams to the line.
#pragma once

#include <chrono>

namespace boardtap::link {

// Returns the status of the command on the board, or 255 with a reason on standard error.
// However it ends, by a signal too, it first tells the relay to give the console back.
int pump(int line, std::chrono::seconds timeout);

}  // namespace boardtap::link
