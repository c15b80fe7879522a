// Turns a shell on a board into the agent. deploy.sh is the board's half.
#pragma once

#include <chrono>
#include <string>

#include "base/failure.h"
#include "link/password.h"
#include "link/transport.h"

namespace boardtap::link {

inline constexpr const char* kNoPlaceAdvice =
    "mount a tmpfs on /tmp, or set TMPDIR in the board's environment";
// `kind` is what `uname -sm` prints.
Failure no_agent_for(const std::string& board, const std::string& kind);
Failure not_built(const std::filesystem::path& program);

// How long a link may be silent, once it is up: BOARDTAP_LINK_TIMEOUT, or else 30 s.
std::chrono::seconds link_timeout();
// How long a board may be silent before that: BOARDTAP_CONNECT_TIMEOUT, or else `usual`.
std::chrono::seconds connect_timeout(std::chrono::seconds usual = std::chrono::seconds(30));

// Returns false if the transport ended before the shell said anything, for the caller to explain.
// Throws Failure for all else. `board` is the target's name in messages. `password` is the
// login's, if logging in may have needed it.
[[nodiscard]] bool deploy(Transport& transport, const std::string& board,
                          std::chrono::seconds timeout, const Options& options,
                          const Password& password = {});

}  // namespace boardtap::link
