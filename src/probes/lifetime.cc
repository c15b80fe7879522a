// begin, end, error and never.
#include "probes/family.h"

namespace boardtap::probes {
namespace {

Match match(const lang::ProbePoint& point, const Context& /*context*/) {
  const lang::Component& component = point.components[0];
  if (component.name == "never") return {.sites = {Site{}}};

  using Phase = wire::Lifetime::Phase;
  wire::Lifetime moment;
  if (component.name == "end") moment.phase = Phase::End;
  if (component.name == "error") moment.phase = Phase::Error;
  if (component.number() != nullptr) moment.sequence = *component.number();
  return match_of(point, moment);
}

}  // namespace

Family lifetime_family() {
  return {{"begin", "begin(number)", "end", "end(number)", "error", "error(number)", "never"},
          match};
}

}  // namespace boardtap::probes
