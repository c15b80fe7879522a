// Runs the bytecode of a verified plan.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "agent/vm/environment.h"
#include "agent/vm/table.h"
#include "agent/vm/value.h"
#include "wire/plan/plan.h"
#include "wire/runtime/format.h"
#include "wire/runtime/pattern.h"

namespace boardtap::agent {

// All that lasts from one run of a handler to the next.
struct LoadedPlan {
  const wire::Plan& plan;
  Environment& environment;
  std::vector<wire::Format> formats;
  std::vector<wire::Pattern> patterns;
  std::vector<std::unique_ptr<Table>> tables;
  uint64_t random_state = 0;
};

// The handler has a function in the plan.
std::optional<HandlerError> interpret(LoadedPlan& loaded, const wire::Handler& handler,
                                      Event& event);

}  // namespace boardtap::agent
