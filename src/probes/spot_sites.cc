#include "probes/spot_sites.h"

#include <fmt/core.h>

#include <map>
#include <set>

#include "lang/probe_point.h"

namespace boardtap::probes {
namespace {

using symbols::Definition;
using symbols::Kernel;
using symbols::LineRange;
using symbols::SourcePattern;
using symbols::Spot;
using symbols::TextOffset;
using Lines = std::set<uint64_t>;

std::map<Definition, Lines> lines_by_function(const std::vector<Spot>& spots) {
  std::map<Definition, Lines> lines;
  for (const Spot& spot : spots) lines[spot.definition].insert(spot.line);
  return lines;
}

// Of two that are as near, the later.
uint64_t nearest(const Lines& lines, LineRange wanted) {
  const auto after = lines.lower_bound(wanted.first);
  if (after == lines.begin() || (after != lines.end() && *after <= wanted.last)) return *after;
  const uint64_t before = *std::prev(after);
  return after == lines.end() || wanted.first - before < *after - wanted.last ? before : *after;
}

std::vector<Spot> on_lines(std::vector<Spot> spots, const SourcePattern& pattern, bool or_nearest) {
  std::map<Definition, Lines> substitutes;
  for (const auto& [function, lines] : lines_by_function(spots)) {
    for (const LineRange wanted : pattern.lines_from(function.line)) {
      if (or_nearest && wanted.last >= function.line && wanted.first <= *lines.rbegin()) {
        substitutes[function].insert(nearest(lines, wanted));
      }
    }
    if (or_nearest && substitutes[function].empty()) substitutes[function].insert(*lines.rbegin());
  }
  std::erase_if(spots, [&](const Spot& spot) {
    return !pattern.matches_lines({spot.line, spot.line}, spot.definition.line) &&
           !substitutes[spot.definition].contains(spot.line);
  });
  return spots;
}

Match no_statement(const std::vector<Spot>& spots, const SourcePattern& pattern) {
  const std::map<Definition, Lines> functions = lines_by_function(spots);
  const auto& [function, lines] = *functions.begin();
  const auto after = lines.upper_bound(pattern.lines_from(function.line)[0].first);
  std::string near = after != lines.begin() ? fmt::format(":{}", *std::prev(after)) : "";
  if (after != lines.end()) near += fmt::format("{}:{}", near.empty() ? "" : " or ", *after);
  return no_match(fmt::format("no statement begins at {}", pattern.place),
                  {fmt::format("try {}, or add .nearest", near)});
}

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

std::optional<Match> choose_lines(std::vector<Spot>& spots, const SourcePattern& pattern,
                                  bool or_nearest) {
  if (pattern.lines.empty()) return std::nullopt;
  std::vector<Spot> chosen = on_lines(spots, pattern, or_nearest);
  if (chosen.empty()) return no_statement(spots, pattern);
  spots = std::move(chosen);
  return std::nullopt;
}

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
          .kind = wire::Kprobe{.position = wire::Position::Inside, .offset = address.bytes},
          .point = fmt::format("kernel.{}({}){}", kind, lang::string_literal(place), suffix),
          .function = std::string(spot.name),
          // The kernel refuses some instructions, such as those that it patches.
          .optional = spots.size() > 1};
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
