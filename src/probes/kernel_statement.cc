// kernel.statement("NAME@FILE:LINES"), with .nearest.
#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <set>

#include "probes/family.h"
#include "probes/missing_function.h"
#include "probes/spot_sites.h"
#include "symbols/source_search.h"

namespace boardtap::probes {
namespace {

using symbols::Definition;
using symbols::LineRange;
using symbols::SourcePattern;
using symbols::Spot;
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

Match match(const lang::ProbePoint& point, const Context& context) {
  symbols::Kernel& kernel = context.kernel;
  if (!kernel.has_symbols()) return explain_no_kernel();
  const SourcePattern pattern(*point.components[1].text());
  symbols::SourceSearch search(kernel.debug_info("kernel.statement"), pattern);

  std::vector<Spot> spots = pattern.lines.empty() ? search.calls() : search.statements();
  if (spots.empty()) return explain_missing_source(pattern, kernel);
  if (!pattern.lines.empty()) {
    std::vector<Spot> chosen = on_lines(spots, pattern, point.components.size() > 2);
    if (chosen.empty()) return no_statement(spots, pattern);
    spots = std::move(chosen);
  }

  SpotSites found = sites_at(spots, "statement", "", kernel);
  if (found.sites.empty()) return no_match("cannot probe " + found.refusal.value_or(""));
  Match result{.sites = std::move(found.sites)};
  result.warn(found.omissions);
  result.warn(found.conditional);
  result.warn(found.repeats);
  return result;
}

}  // namespace

Family kernel_statement_family() {
  return {{"kernel.statement(string)", "kernel.statement(string).nearest"}, match};
}

}  // namespace boardtap::probes
