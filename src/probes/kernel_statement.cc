// kernel.statement("NAME@FILE:LINES"), with .nearest.
#include "probes/family.h"
#include "probes/location_sites.h"
#include "probes/missing_function.h"
#include "symbols/dwarf/source_search.h"

namespace boardtap::probes {
namespace {

using symbols::CodeLocation;
using symbols::SourcePattern;

Match match(const lang::ProbePoint& point, const Context& context) {
  symbols::Kernel& kernel = context.kernel;
  if (!kernel.has_symbols()) return explain_no_kernel();
  const SourcePattern pattern(*point.components[1].text());
  symbols::SourceSearch search(kernel.debug_info("kernel.statement"), pattern);

  std::vector<CodeLocation> locations =
      pattern.lines.empty() ? search.calls() : search.statements();
  if (locations.empty()) return explain_missing_source(pattern, context);
  if (auto refusal = choose_lines(locations, pattern, point.components.size() > 2)) return *refusal;

  LocationSites found = sites_at(locations, "statement", "", kernel);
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
