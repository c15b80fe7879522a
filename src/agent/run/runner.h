// One run of a plan, from attaching its probes to removing them.
#pragma once

#include "agent/host/host.h"
#include "wire/protocol/messages.h"

namespace boardtap::agent {

// Reports to `host` as it goes. On return no probe is left, and the command has ended.
wire::Outcome run_plan(const wire::Plan& plan, const wire::RunOptions& options, Host& host);

}  // namespace boardtap::agent
