// Ctrl-C, and the other signals that ask boardtap to end.
#pragma once

namespace boardtap::session {

// Thrown to leave a wait that the user has given up on.
struct Interrupted {};
inline constexpr int kInterruptedStatus = 130;

// From here on SIGINT, SIGTERM and SIGHUP are counted, and a write to a closed pipe just fails.
void catch_interrupts();

// Readable from a signal until the next call of interrupts(). -1 before catch_interrupts().
int interrupt_descriptor();
// 1 asks for an orderly end. 2 or more gives up on it.
int interrupts();

}  // namespace boardtap::session
