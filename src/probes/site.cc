#include "probes/site.h"

#include <fmt/core.h>

#include "lang/probe_point.h"

namespace boardtap::probes {

using symbols::Unreadable;

symbols::Scope scope_of(const Site& site, symbols::Kernel& kernel) {
  if (!site.wire || !site.in_kernel()) {
    throw Unreadable(
        Unreadable::Reason::NotDefined,
        fmt::format("probe {} has no $variables", site.wire ? site.wire->point : "never"),
        {"only probes on kernel functions have them"});
  }
  if (site.spot) return {kernel.debug_info(site.wire->point), *site.spot};
  return kernel.scope({site.wire->text_offset}, site.symbol);
}

std::string full_point(const Site& site, symbols::Kernel& kernel) {
  if (!site.wire) return "never";
  if (!site.in_kernel() || site.spot || !kernel.debug_info_at_hand()) return site.wire->point;
  std::string source;
  try {
    source = scope_of(site, kernel).source();
  } catch (const Unreadable&) {
    return site.wire->point;  // It is written in assembler.
  }
  if (source.empty()) return site.wire->point;
  return fmt::format("kernel.function({}){}",
                     lang::string_literal(site.wire->function + "@" + source), site.suffix);
}

}  // namespace boardtap::probes
