#include "compile/lower/lower.h"

#include <algorithm>
#include <optional>
#include <set>
#include <utility>

#include "compile/ir/build.h"
#include "compile/lower/body.h"
#include "compile/lower/entry.h"
#include "compile/lower/finish.h"
#include "compile/lower/nodes.h"
#include "compile/lower/system_call.h"
#include "compile/lower/unit.h"
#include "probes/user_place.h"

namespace boardtap::compile {
namespace {

using namespace lowering;

// What a recursive script gets beyond the depth of its other calls, as in SystemTap.
constexpr uint32_t kRecursionLevels = 10;

bool asks_for_point(const ir::Function& function) {
  return ir::contains(function.body, Intrinsic::ProbePoint);
}

// Adds the site's handler, after the one that serves its @entry. Gives the depth of their calls.
uint32_t lower_site(Unit& unit, const lang::Handler& handler, const probes::Site& site,
                    const wire::Site& described, EntryArrays& arrays,
                    std::vector<CallHandler>& calls) {
  std::optional<EntryValues> entry;
  if (site.is_return()) entry.emplace(unit, site, handler.location);
  BodyLowering code(unit, handler.name, handler.location, &site, entry ? &*entry : nullptr);
  Node body = only_in_process(site, code.handler_body(handler.body));
  const uint32_t key =
      entry && site.calls ? save_call_key(*entry, code, handler.location) : ir::kNone;

  std::vector<ir::Handler>& handlers = unit.program().handlers;
  const size_t first = handlers.size();
  if (entry && entry->size() > 0) {
    EntryValues::Linked linked = entry->link(std::move(body), arrays, static_cast<int64_t>(first));
    handlers.push_back(std::move(linked.entry));
    body = std::move(linked.return_body);
  }
  handlers.push_back(
      {described, code.finish(std::move(body)), unit.places().add(handler.location)});
  for (ir::Handler& added : std::span(handlers).subspan(first)) {
    const bool unwinds = needs_call_frames(added, unit);
    if (site.tracepoint) {
      finish_tracepoint(added, *site.tracepoint, unit.places(), unwinds);
      if (unwinds) {
        find_tracepoint_frame(added, site.tracepoint->variables().arguments.size(), unit);
      }
    }
    if (site.calls) {
      calls.push_back({static_cast<size_t>(&added - handlers.data()), site.calls.get(),
                       &added == &handlers.back() ? key : ir::kNone, unwinds});
    }
    added.site.name = handler.name;
    if (asks_for_point(added.code) ||
        std::ranges::any_of(unit.program().functions, asks_for_point)) {
      added.site.point = probes::full_point(site, unit.kernel());
    }
  }
  if (site.tracepoint && site.tracepoint->has_looked()) {
    probes::Site copy = site;
    for (const auto& inlined : site.tracepoint->variables().copies) {
      copy.tracepoint = inlined;
      lower_site(unit, handler, copy, described, arrays, calls);
    }
  }
  return std::max(code.call_depth(), entry ? entry->call_depth() : 0);
}

}  // namespace

ir::Program lower(const lang::Program& script, const SiteLookup& sites, symbols::Kernel& kernel,
                  const Defines& defines, Places& places) {
  Unit unit(script, kernel, defines.limits, places);
  uint32_t depth = 1;
  std::vector<CallHandler> calls;
  for (const lang::Handler& handler : script.handlers) {
    EntryArrays arrays(unit);
    std::set<const symbols::Program*> left_out;
    for (const lang::SiteId id : handler.sites) {
      const probes::Site& site = sites(id);
      if (!site.wire) continue;
      try {
        depth = std::max(depth, lower_site(unit, handler, site, *site.wire, arrays, calls));
      } catch (const Unresolved& cause) {
        if (!site.user || !site.user->is_replaced) throw;
        const auto& warn = kernel.user_files().sources().warn;
        if (!warn || !left_out.insert(site.user->program).second) continue;
        warn(site.wire->point +
             " is in a file that has been replaced, and is not probed: " + cause.what());
      }
    }
    arrays.warn_of_misses(handler.location);
  }
  finish_system_calls(unit, calls);
  ir::Program& program = unit.program();
  anchor_modules(program, kernel);
  if (!defines.sets_nesting) {
    program.limits.nesting = depth + (unit.is_recursive() ? kRecursionLevels : 0);
  }
  return std::move(program);
}

}  // namespace boardtap::compile
