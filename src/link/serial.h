// Reaching a board through the login on its serial console. All of this throws Failure.
#pragma once

#include <chrono>
#include <memory>
#include <string>

#include "link/link.h"
#include "link/serial/port.h"

namespace boardtap::link {

// `board` is the target's name in messages.
std::unique_ptr<Link> start_agent_by_serial(const SerialAddress& address, const std::string& board,
                                            std::chrono::seconds timeout, const Options& options);

// Runs a shell command on our own standard streams, and returns its status. With no command, it
// joins them to the console itself.
int run_on_console(const SerialAddress& address, const std::string& board,
                   const std::string& command, std::chrono::seconds timeout,
                   const Options& options);

}  // namespace boardtap::link
