#include "probes/spot_sites.h"

#include <fmt/core.h>

#include "lang/probe_point.h"

namespace boardtap::probes {
namespace {

using symbols::Kernel;
using symbols::Spot;
using symbols::TextOffset;

std::optional<std::string> why_unprobeable(const Spot& spot, Kernel& kernel) {
  for (const TextOffset address : spot.probes) {
    if (auto why = kernel.probe_rules().why_unprobeable(address)) return why;
  }
  return std::nullopt;
}

std::string describe(const Spot& spot, Kernel& kernel) {
  return fmt::format("{}:{} in {}", spot.definition.file, spot.line, host_of(spot, kernel));
}

}  // namespace

std::string host_of(const Spot& spot, Kernel& kernel) {
  const symbols::Symbol* symbol = kernel.symbols().containing(spot.probes[0]);
  return std::string(symbol != nullptr ? symbols::SymbolName(symbol->name).function : spot.name);
}

SpotSites sites_at(const std::vector<Spot>& spots, std::string_view kind, const std::string& suffix,
                   Kernel& kernel) {
  SpotSites result;
  std::vector<std::string> omitted;
  std::vector<const Spot*> conditional;
  std::vector<const Spot*> repeating;
  for (const Spot& spot : spots) {
    if (const std::optional<std::string> why = why_unprobeable(spot, kernel)) {
      const std::string reason = fmt::format("{}, which {}", describe(spot, kernel), *why);
      if (!result.refusal) result.refusal = reason;
      if (!kernel.probe_rules().is_discarded(spot.probes[0])) omitted.push_back(reason);
      continue;
    }
    if (spot.is_conditional) conditional.push_back(&spot);
    if (spot.may_repeat) repeating.push_back(&spot);
    const std::string place = fmt::format("{}@{}:{}", spot.name, spot.definition.file, spot.line);
    for (const TextOffset address : spot.probes) {
      const wire::Site wire{
          .trigger = wire::Trigger::KernelEntry,
          .point = fmt::format("kernel.{}({}){}", kind, lang::string_literal(place), suffix),
          .function = std::string(spot.name),
          .text_offset = address.bytes,
          // The kernel refuses some instructions, such as those that it patches.
          .optional = spots.size() > 1,
          .is_inside = true};
      result.sites.push_back({.wire = wire, .spot = spot});
    }
  }
  if (!omitted.empty()) {
    result.omissions = fmt::format("{} of {} places cannot be probed, such as {}", omitted.size(),
                                   spots.size(), omitted[0]);
  }
  if (!conditional.empty()) {
    result.conditional = fmt::format(
        "{} of {} places, such as {}, begin with a conditional instruction: a probe there is hit "
        "only when the condition holds",
        conditional.size(), spots.size(), describe(*conditional[0], kernel));
  }
  if (!repeating.empty()) {
    result.repeats = fmt::format(
        "{} of {} places, such as {}, may also be reached from their own line: the line may count "
        "twice or more each time that it runs",
        repeating.size(), spots.size(), describe(*repeating[0], kernel));
  }
  return result;
}

}  // namespace boardtap::probes
