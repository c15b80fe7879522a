// Tries the abilities that no script depends on being told of.
#pragma once

#include "wire/protocol/trials.h"

namespace boardtap::agent {

// It needs root, and samples only the agent itself.
wire::Trials run_trials(bool tries_perf);

}  // namespace boardtap::agent
