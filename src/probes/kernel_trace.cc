// kernel.trace("NAME") and kernel.trace("SYSTEM:NAME"). kernel.event has the same points, whose
// variables are always the recorded fields.
#include <fmt/core.h>
#include <fnmatch.h>

#include <memory>

#include "base/near_names.h"
#include "lang/diagnostic.h"
#include "probes/family.h"
#include "probes/missing_function.h"
#include "probes/tracepoint.h"
#include "symbols/dwarf/source_pattern.h"

namespace boardtap::probes {
namespace {

using symbols::TraceEvent;

bool fits(const std::string& pattern, const std::string& text) {
  return pattern.find('\0') == std::string::npos && fnmatch(pattern.c_str(), text.c_str(), 0) == 0;
}

Match explain_missing(const std::string& text, const std::vector<TraceEvent>& events) {
  const size_t colon = text.find(':');
  const std::string name = text.substr(colon + 1);
  Match match = no_match(fmt::format(
      "no tracepoint {}'{}'", symbols::has_wildcard(text) ? "matches " : "", printable(text)));
  if (text.starts_with("syscalls:") || name.starts_with("sys_enter_") ||
      name.starts_with("sys_exit_")) {
    match.notes.emplace_back(
        "the kernel makes those events out of raw_syscalls:sys_enter and raw_syscalls:sys_exit: "
        "probe these, or syscall.NAME");
    return match;
  }
  NearNames near(name);
  for (const TraceEvent& event : events) {
    if (event.name == name) {
      match.notes = did_you_mean({event.system + ":" + name});
      return match;
    }
    near.consider(event.name);
  }
  match.notes = did_you_mean(near.best());
  if (match.notes.empty()) {
    match.notes.emplace_back(
        R"(-l 'kernel.trace("*")' lists them; a module's come when it is loaded)");
  }
  return match;
}

Match match(const lang::ProbePoint& point, const Context& context) {
  if (!context.kernel.has_symbols()) return explain_no_kernel();
  const std::string& text = *point.components[1].text();
  const size_t colon = text.find(':');
  const std::string system = colon == std::string::npos ? "*" : text.substr(0, colon);
  const std::string name = text.substr(colon + 1);
  const bool raw = context.options.raw_tracepoints && context.options.raw_tracepoints();

  const std::vector<TraceEvent> events = symbols::trace_events(context.kernel);
  Match result;
  for (const TraceEvent& event : events) {
    if (!fits(system, event.system) || !fits(name, event.name)) continue;
    Site& site = result.sites.emplace_back();
    site.tracepoint = std::make_shared<Tracepoint>(event, context.kernel, raw,
                                                   point.components[1].name == "event");
    site.wire.emplace(site.tracepoint->plain_site()).optional = symbols::has_wildcard(text);
  }
  return result.sites.empty() ? explain_missing(text, events) : result;
}

}  // namespace

Family tracepoint_family() { return {{"kernel.trace(string)", "kernel.event(string)"}, match}; }

}  // namespace boardtap::probes
