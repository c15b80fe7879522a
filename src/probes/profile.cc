// timer.profile, timer.profile.tick and timer.profile.freq.hz(N).
#include <fmt/core.h>

#include <optional>

#include "probes/family.h"
#include "probes/missing_function.h"

namespace boardtap::probes {
namespace {

constexpr int64_t kSecond = 1'000'000'000;
constexpr int64_t kHighestRate = 10'000;  // More would leave a slow CPU no time for its own work.
constexpr uint32_t kLowestTickRate = 100;

Match match(const lang::ProbePoint& point, const Context& context) {
  if (context.kernel.identity().cpu == arch::Cpu::Other) return explain_no_kernel();
  Match result;
  int64_t rate = 0;
  if (const int64_t* given = point.components.back().number()) {
    rate = *given;
  } else {
    const std::optional<uint32_t> ticks = context.ticks_per_second();
    rate = ticks.value_or(kLowestTickRate);
    if (!ticks) {
      result.warnings.push_back(
          fmt::format("the kernel's CONFIG_HZ is unknown, so this runs {} times a second; "
                      "timer.profile.freq.hz(N) sets the rate",
                      rate));
    }
  }
  if (rate < 1 || rate > kHighestRate) {
    return no_match(fmt::format("a rate of {} Hz is out of range", rate),
                    {fmt::format("timer.profile.freq.hz takes 1 to {}", kHighestRate)});
  }
  result.sites.emplace_back().wire =
      wire::Site{wire::Profile{static_cast<uint64_t>(kSecond / rate)}, lang::to_string(point)};
  return result;
}

}  // namespace

Family profile_family() {
  return {{"timer.profile", "timer.profile.tick", "timer.profile.freq.hz(number)"}, match};
}

}  // namespace boardtap::probes
