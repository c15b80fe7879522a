// The agent's last words when a fault of its own ends it.
#pragma once

namespace boardtap::agent {

// From now on, a signal such as SIGSEGV first writes a line on standard error, which
// session/board/agent_death.h reads:
//   boardtap agent: died of signal 11 in agent-armv7 at pc 0x1234, lr 0x5678, address 0x0
void report_crashes();

}  // namespace boardtap::agent
