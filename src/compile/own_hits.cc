#include "compile/own_hits.h"

#include <algorithm>
#include <string_view>

#include "compile/effects.h"
#include "compile/ir_build.h"

namespace boardtap::compile {
namespace {

// These happen to a process. They are not its doing, and mostly concern another.
constexpr std::string_view kIncidentalEvents[] = {"block/", "ipi/",   "irq/",
                                                  "power/", "sched/", "timer/"};
constexpr std::string_view kIncidentalFunctions[] = {"bio_endio", "finish_task_switch",
                                                     "sched_tick", "scheduler_tick"};

bool is_incidental(const wire::Site& site) {
  return site.trigger == wire::Trigger::Profile ||
         std::ranges::count(kIncidentalFunctions, site.function) > 0 ||
         std::ranges::any_of(kIncidentalEvents, [&](std::string_view system) {
           return site.event.starts_with(system);
         });
}

bool prints(const ir::Handler& handler, const ir::Program& program) {
  bool found = false;
  for_each_reachable(handler.code.body, program, [&](const ir::Node& node) {
    found |= node.op == ir::Op::Print || node.op == ir::Op::PrintHistogram ||
             ir::is_intrinsic(node, wire::Intrinsic::Warn);
  });
  return found;
}

}  // namespace

void leave_out_own_hits(ir::Program& program) {
  const bool feeds = std::ranges::any_of(program.handlers, [&](const ir::Handler& handler) {
    return wire::in_kernel(handler.site.trigger) && prints(handler, program);
  });
  if (!feeds || program.limits.trace_self != 0) return;
  for (ir::Handler& handler : program.handlers) {
    handler.site.skips_own = wire::in_kernel(handler.site.trigger) && !is_incidental(handler.site);
  }
}

}  // namespace boardtap::compile
