#include "session/doctor/trials.h"

#include "wire/protocol/codec.h"

namespace boardtap::session {

wire::Trials run_trials(Agent& agent, bool tries_perf) {
  const auto bytes = agent.read_file(std::string(wire::kTrials) + (tries_perf ? "perf" : ""));
  const Result<wire::Trials> trials = wire::decode<wire::Trials>(bytes.value_or(""));
  return trials ? *trials : wire::Trials{};
}

void check_not_locked_down(Agent& agent, const std::string& target) {
  if (!run_trials(agent, false).is_locked_down()) return;
  throw Failure("the kernel on " + target + " is locked down, and allows no tracing",
                {wire::advice(wire::remedy::kLockdown)});
}

}  // namespace boardtap::session
