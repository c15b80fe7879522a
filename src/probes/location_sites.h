// Makes sites of the statements and inlined calls that a probe point has found.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "probes/family.h"
#include "probes/site.h"
#include "symbols/dwarf/code_location.h"
#include "symbols/dwarf/source_pattern.h"
#include "symbols/kernel/kernel.h"

namespace boardtap::probes {

struct LocationSites {
  std::vector<Site> sites;
  std::optional<std::string> refusal;      // Why some location has no site.
  std::optional<std::string> omissions;    // A warning of those among them that can still run.
  std::optional<std::string> conditional;  // A warning of the sites that may miss some hits.
  std::optional<std::string> repeats;      // A warning of those that may count a line twice.
};

// Each is called kernel.KIND("NAME@FILE:LINE")SUFFIX.
LocationSites sites_at(const std::vector<symbols::CodeLocation>& locations, std::string_view kind,
                       const std::string& suffix, symbols::Kernel& kernel);

// Keeps the statements on the pattern's lines, if it has any. If none is, it says what is near.
std::optional<Match> choose_lines(std::vector<symbols::CodeLocation>& locations,
                                  const symbols::SourcePattern& pattern, bool or_nearest);

// The symbol whose code holds a location.
std::string host_of(const symbols::CodeLocation& location, symbols::Kernel& kernel);

}  // namespace boardtap::probes
