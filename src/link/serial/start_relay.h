// Turns the shell on a console into the relay (src/relay), typing that in if the board lacks it.
#pragma once

#include <string>

#include "link/serial/shell.h"

namespace boardtap::link {

// Throws Failure, having left the console as it was. `board` is the target's name in messages.
void start_relay(ConsoleShell& shell, const std::string& board, const Options& options);

}  // namespace boardtap::link
