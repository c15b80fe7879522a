// Sets Site::skips_own if kernel probes print, so that the output does not feed them.
#include <algorithm>
#include <string_view>

#include "compile/ir/build.h"
#include "compile/ir/effects.h"
#include "compile/passes/passes.h"

namespace boardtap::compile {
namespace {

// These happen to a process. They are not its doing, and mostly concern another.
constexpr std::string_view kIncidentalEvents[] = {"block/", "ipi/",   "irq/",
                                                  "power/", "sched/", "timer/"};
constexpr std::string_view kIncidentalFunctions[] = {"bio_endio", "finish_task_switch",
                                                     "sched_tick", "scheduler_tick"};

bool is_incidental(const wire::Site& site) {
  return site.trigger() == wire::Trigger::Profile ||
         std::ranges::count(kIncidentalFunctions, site.function) > 0 ||
         std::ranges::any_of(kIncidentalEvents, [&](std::string_view system) {
           return site.tracepoint().starts_with(system);
         });
}

bool always_exits(const Node& node, const ir::Program& program) {
  if (node.op == Op::Call) {
    const ir::Function& callee = program.functions[node.index];
    return !ir::contains(callee.body, Op::Call) && always_exits(callee.body, program);
  }
  if (!node.is(Op::Sequence, Op::Block)) {
    return node.is(Intrinsic::Exit);
  }
  for (const Node& step : node.args) {
    if (always_exits(step, program)) return true;
    if (ir::contains(step, Op::Leave)) break;
  }
  return false;
}

}  // namespace

void skip_own_hits(ir::Program& program, const Target& target) {
  const bool feeds = std::ranges::any_of(program.handlers, [&](const ir::Handler& handler) {
    // On an idle board with no host, the one hit that such a handler waits for may have to be ours.
    if (target.is_standalone && always_exits(handler.code.body, program)) return false;
    return wire::in_kernel(handler.site.trigger()) && prints(handler.code.body, program);
  });
  if (!feeds || program.limits.trace_self != 0) return;
  for (ir::Handler& handler : program.handlers) {
    handler.site.skips_own =
        wire::in_kernel(handler.site.trigger()) && !is_incidental(handler.site);
  }
}

}  // namespace boardtap::compile
