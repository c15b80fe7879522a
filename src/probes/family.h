// What a family of probe points gives the catalog. Each family is one file and one row of its
// table.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "lang/probe_point.h"
#include "probes/catalog.h"
#include "probes/site.h"
#include "symbols/kernel/kernel.h"

namespace boardtap::probes {

struct Match {
  std::vector<Site> sites;
  std::string message;  // Why there are none.
  std::vector<std::string> notes;
  std::vector<std::string> warnings;
  bool names_module = false;   // The message says which module was searched.
  bool lacks_inlined = false;  // With DWARF at hand it might have more sites.

  void warn(const std::optional<std::string>& warning) {
    if (warning) warnings.push_back(*warning);
  }
};

inline Match no_match(std::string message, std::vector<std::string> notes = {}) {
  return {.message = std::move(message), .notes = std::move(notes)};
}

// For a point that has just one site, and no variables.
template <class Kind>
Match match_of(const lang::ProbePoint& point, Kind kind) {
  return {.sites = {Site{wire::Site{std::move(kind), lang::to_string(point)}}}};
}

struct Context {
  symbols::Kernel& kernel;
  const CatalogOptions& options;
  std::string module;  // If `kernel` stands for that module alone.

  std::optional<uint32_t> ticks_per_second() const {
    const auto hz = options.ticks_per_second ? options.ticks_per_second() : std::nullopt;
    return hz ? hz : kernel.ticks_per_second();
  }
};

struct Family {
  std::vector<std::string> shapes;  // As lang::shape_of() writes them.
  // Called only for a point of one of those shapes.
  Match (*match)(const lang::ProbePoint& point, const Context& context);
};

Family lifetime_family();
Family timer_family();
Family kernel_function_family();
Family kernel_statement_family();
Family module_family();
Family kprobe_family();
Family tracepoint_family();
Family profile_family();
Family system_call_family();
Family procfs_family();
Family process_family();

// For a point of no family: why, if SystemTap has it. Otherwise a Match with no message.
Match explain_unsupported(const lang::ProbePoint& point);

}  // namespace boardtap::probes
