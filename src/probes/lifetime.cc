// begin, end, error and never.
#include "probes/family.h"

namespace boardtap::probes {
namespace {

Match match(const lang::ProbePoint& point, const Context& /*context*/) {
  const lang::Component& component = point.components[0];
  if (component.name == "never") return {.sites = {Site{}}};

  wire::Site site{.point = lang::to_string(point)};
  if (component.name == "end") site.trigger = wire::Trigger::End;
  if (component.name == "error") site.trigger = wire::Trigger::Error;
  if (component.number() != nullptr) site.sequence = *component.number();
  return {.sites = {Site{site}}};
}

}  // namespace

Family lifetime_family() {
  return {{"begin", "begin(number)", "end", "end(number)", "error", "error(number)", "never"},
          match};
}

}  // namespace boardtap::probes
