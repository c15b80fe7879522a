#include "session/run/explain.h"

#include <fmt/core.h>

#include <map>
#include <utility>

namespace boardtap::session {
namespace {

constexpr size_t kMaxListed = 4;

std::string describe(const compile::Placement& placement, const compile::Places& places) {
  if (placement.engine == compile::Engine::Agent) return "agent";
  if (placement.engine == compile::Engine::Kernel) return "kernel, wholly as BPF";
  if (placement.engine == compile::Engine::Capture) return "capture: " + placement.reason;
  const std::string position = places.position(placement.place);
  return "split: " + placement.reason + (position.empty() ? "" : " (" + position + ")");
}

}  // namespace

std::vector<std::string> explain(const compile::Compiled& compiled) {
  using Kind = std::pair<wire::Place, std::string>;
  std::vector<Kind> kinds;
  std::map<Kind, size_t> sites;
  for (const compile::Placement& placement : compiled.placements) {
    sites[kinds.emplace_back(placement.probe, describe(placement, compiled.places))]++;
  }
  std::vector<std::string> lines;
  for (size_t i = 0; i < kinds.size(); i++) {
    const std::string& point = compiled.plan.handlers[i].site.point;
    const auto& [probe, description] = kinds[i];
    if (probe == wire::kNoPlace) continue;  // The compiler has added it.
    size_t& alike = sites[kinds[i]];
    if (alike > kMaxListed) {
      lines.push_back(fmt::format("{} and {} more sites of the probe at {}: {}", point, alike - 1,
                                  compiled.places.position(probe), description));
      alike = 0;
    } else if (alike > 0) {
      lines.push_back(fmt::format("{}: {}", point, description));
    }
  }
  return lines;
}

}  // namespace boardtap::session
