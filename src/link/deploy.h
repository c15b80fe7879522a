// Turns a shell on a board into the agent. deploy.sh is the board's half.
#pragma once

#include <chrono>
#include <string>

#include "link/carrier.h"

namespace boardtap::link {

// How long a board may be silent: BOARDTAP_CONNECT_TIMEOUT, or else `usual`.
std::chrono::seconds connect_timeout(std::chrono::seconds usual = std::chrono::seconds(30));

// Returns false if the carrier ended before the shell said anything, for the caller to explain.
// Throws Failure for all else. `board` is the target's name in messages.
[[nodiscard]] bool deploy(Carrier& carrier, const std::string& board, std::chrono::seconds patience,
                          const Options& options);

}  // namespace boardtap::link
