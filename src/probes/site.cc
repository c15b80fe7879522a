#include "probes/site.h"

#include <fmt/core.h>

#include "lang/probe_point.h"

namespace boardtap::probes {

using symbols::Unreadable;

symbols::Scope scope_of(const Site& site, symbols::Kernel& kernel) {
  if (site.wire && site.calls) {
    throw Unreadable(Unreadable::Reason::NotDefined,
                     fmt::format("probe {} has no such $variable", site.wire->point),
                     {"-L lists a system call's variables; $NAME is an argument as a number"});
  }
  if (!site.wire || (site.symbol.empty() && !site.spot)) {
    throw Unreadable(
        Unreadable::Reason::NotDefined,
        fmt::format("probe {} has no $variables", site.wire ? site.wire->point : "never"),
        {"kernel.function, kernel.statement, kernel.trace and module probes have them"});
  }
  symbols::Kernel& image = kernel.image_at({site.wire->text_offset});
  if (site.spot) return {image.debug_info(site.wire->point), *site.spot};
  return image.scope({site.wire->text_offset}, site.symbol);
}

std::string full_point(const Site& site, symbols::Kernel& kernel) {
  if (!site.wire) return "never";
  if (site.symbol.empty() || !kernel.image_at({site.wire->text_offset}).debug_info_at_hand()) {
    return site.wire->point;
  }
  std::string source;
  try {
    source = scope_of(site, kernel).source();
  } catch (const Unreadable&) {
    return site.wire->point;  // It is written in assembler.
  }
  if (source.empty()) return site.wire->point;
  return fmt::format("{}.function({}){}",
                     site.wire->point.substr(0, site.wire->point.find(".function(")),
                     lang::string_literal(site.wire->function + "@" + source), site.suffix);
}

}  // namespace boardtap::probes
