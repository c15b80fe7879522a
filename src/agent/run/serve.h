// The agent: serves one host on its standard streams, runs one plan, and leaves nothing behind.
#pragma once

#include <cstdint>
#include <string>

namespace boardtap::agent {

enum class StartedBy : uint8_t { Link, LocalHost, StandaloneFile };

// Both return the exit status.
int serve(StartedBy starter);
int complain(const std::string& message);

}  // namespace boardtap::agent
