#include "probes/location_sites.h"

#include <fmt/core.h>

#include <map>
#include <set>

#include "lang/probe_point.h"

namespace boardtap::probes {
namespace {

using symbols::CodeLocation;
using symbols::Definition;
using symbols::Kernel;
using symbols::LineRange;
using symbols::SourcePattern;
using symbols::TextOffset;
using Lines = std::set<uint64_t>;

std::map<Definition, Lines> lines_by_function(const std::vector<CodeLocation>& locations) {
  std::map<Definition, Lines> lines;
  for (const CodeLocation& location : locations) lines[location.definition].insert(location.line);
  return lines;
}

// Of two that are as near, the later.
uint64_t nearest(const Lines& lines, LineRange wanted) {
  const auto after = lines.lower_bound(wanted.first);
  if (after == lines.begin() || (after != lines.end() && *after <= wanted.last)) return *after;
  const uint64_t before = *std::prev(after);
  return after == lines.end() || wanted.first - before < *after - wanted.last ? before : *after;
}

std::vector<CodeLocation> on_lines(std::vector<CodeLocation> locations,
                                   const SourcePattern& pattern, bool or_nearest) {
  std::map<Definition, Lines> substitutes;
  for (const auto& [function, lines] : lines_by_function(locations)) {
    for (const LineRange wanted : pattern.lines_from(function.line)) {
      if (or_nearest && wanted.last >= function.line && wanted.first <= *lines.rbegin()) {
        substitutes[function].insert(nearest(lines, wanted));
      }
    }
    if (or_nearest && substitutes[function].empty()) substitutes[function].insert(*lines.rbegin());
  }
  std::erase_if(locations, [&](const CodeLocation& location) {
    return !pattern.matches_lines({location.line, location.line}, location.definition.line) &&
           !substitutes[location.definition].contains(location.line);
  });
  return locations;
}

Match no_statement(const std::vector<CodeLocation>& locations, const SourcePattern& pattern) {
  const std::map<Definition, Lines> functions = lines_by_function(locations);
  const auto& [function, lines] = *functions.begin();
  const auto after = lines.upper_bound(pattern.lines_from(function.line)[0].first);
  std::string near = after != lines.begin() ? fmt::format(":{}", *std::prev(after)) : "";
  if (after != lines.end()) near += fmt::format("{}:{}", near.empty() ? "" : " or ", *after);
  return no_match(fmt::format("no statement begins at {}", pattern.place),
                  {fmt::format("try {}, or add .nearest", near)});
}

std::optional<std::string> why_unprobeable(const CodeLocation& location, Kernel& kernel) {
  for (const TextOffset address : location.probes) {
    if (auto why = kernel.probe_rules().why_unprobeable(address)) return why;
  }
  return std::nullopt;
}

std::string describe(const CodeLocation& location, Kernel& kernel) {
  return fmt::format("{}:{} in {}", location.definition.file, location.line,
                     host_of(location, kernel));
}

}  // namespace

std::optional<Match> choose_lines(std::vector<CodeLocation>& locations,
                                  const SourcePattern& pattern, bool or_nearest) {
  if (pattern.lines.empty()) return std::nullopt;
  std::vector<CodeLocation> chosen = on_lines(locations, pattern, or_nearest);
  if (chosen.empty()) return no_statement(locations, pattern);
  locations = std::move(chosen);
  return std::nullopt;
}

std::string host_of(const CodeLocation& location, Kernel& kernel) {
  const symbols::Symbol* symbol = kernel.symbols().containing(location.probes[0]);
  return std::string(symbol != nullptr ? symbols::SymbolName(symbol->name).function
                                       : location.name);
}

LocationSites sites_at(const std::vector<CodeLocation>& locations, std::string_view kind,
                       const std::string& suffix, Kernel& kernel) {
  LocationSites result;
  std::vector<std::string> omitted;
  std::vector<const CodeLocation*> conditional;
  std::vector<const CodeLocation*> repeating;
  for (const CodeLocation& location : locations) {
    if (const std::optional<std::string> why = why_unprobeable(location, kernel)) {
      const std::string reason = fmt::format("{}, which {}", describe(location, kernel), *why);
      if (!result.refusal) result.refusal = reason;
      if (!kernel.probe_rules().is_discarded(location.probes[0])) omitted.push_back(reason);
      continue;
    }
    if (location.is_conditional) conditional.push_back(&location);
    if (location.may_repeat) repeating.push_back(&location);
    const std::string place =
        fmt::format("{}@{}:{}", location.name, location.definition.file, location.line);
    for (const TextOffset address : location.probes) {
      const wire::Site wire{
          .kind = wire::Kprobe{.position = wire::Position::Inside, .offset = address.bytes},
          .point = fmt::format("kernel.{}({}){}", kind, lang::string_literal(place), suffix),
          .function = std::string(location.name),
          // The kernel refuses some instructions, such as those that it patches.
          .optional = locations.size() > 1};
      result.sites.push_back({.wire = wire, .location = location});
    }
  }
  if (!omitted.empty()) {
    result.omissions = fmt::format("{} of {} places cannot be probed, such as {}", omitted.size(),
                                   locations.size(), omitted[0]);
  }
  if (!conditional.empty()) {
    result.conditional = fmt::format(
        "{} of {} places, such as {}, begin with a conditional instruction: a probe there is hit "
        "only when the condition holds",
        conditional.size(), locations.size(), describe(*conditional[0], kernel));
  }
  if (!repeating.empty()) {
    result.repeats = fmt::format(
        "{} of {} places, such as {}, may also be reached from their own line: the line may count "
        "twice or more each time that it runs",
        repeating.size(), locations.size(), describe(*repeating[0], kernel));
  }
  return result;
}

}  // namespace boardtap::probes
