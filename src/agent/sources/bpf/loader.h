// Fills in what a plan's programs leave to the agent, and loads them.
#pragma once

#include <vector>

#include "agent/core/run.h"
#include "agent/kernel/bpf.h"
#include "wire/plan/plan.h"

namespace boardtap::agent {

class Attachments;

Result<std::vector<Fd>> load_programs(const wire::Plan& plan, const std::vector<Map>& maps,
                                      Attachments& attachments, Run& run);

}  // namespace boardtap::agent
