// `boardtap clean`: removes all that boardtap has left on the board, except what is in use.
#pragma once

#include "agent/host/host.h"
#include "wire/protocol/messages.h"

namespace boardtap::agent {

// Tells the host of each thing that it removes or must leave.
wire::Outcome clean(Host& host);

}  // namespace boardtap::agent
