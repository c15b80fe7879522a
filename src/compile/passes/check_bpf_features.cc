// Refuses what an older kernel's BPF cannot do in any placement, and names the version that can.
#include <set>
#include <string>

#include "compile/ir/effects.h"
#include "compile/ir/placed_failure.h"
#include "compile/passes/passes.h"

namespace boardtap::compile {
namespace {

using wire::Trigger;

void check_operation(const Node& node, wire::Place place, const wire::Features& features) {
  if (node.op == Op::CurrentTask && !features.event_programs) {
    throw PlacedFailure(place, "reaching the current task's task_struct needs Linux 4.9",
                        {"pid(), tid(), uid() and execname() work, and so does a task that is the "
                         "probe's argument"});
  }
  if (node.is(Intrinsic::StackFrame) && !features.map_arguments) {
    throw PlacedFailure(place, "a backtrace in BPF needs Linux 4.18");
  }
  if (node.is(Op::ReadNumber, Op::ReadString) && node.user && !features.user_reads) {
    throw PlacedFailure(place, "reading a process's memory on this CPU needs Linux 5.5");
  }
}

}  // namespace

void check_bpf_features(ir::Program& program, const Target& target) {
  const wire::Features& features = target.facts.features;
  if (!features.bpf) return;  // With no board at hand, no feature is known.
  std::set<std::string> events;
  for (const ir::Handler& handler : program.handlers) {
    const wire::Site& site = handler.site;
    if (!wire::in_kernel(site.trigger())) continue;
    const bool is_event = site.trigger() == Trigger::Event;
    if ((is_event || site.trigger() == Trigger::Profile) && !features.event_programs) {
      throw PlacedFailure(handler.place, "a handler on " + site.point + " needs Linux 4.9");
    }
    if (is_event && !features.map_arguments && !events.emplace(site.tracepoint()).second) {
      throw PlacedFailure(handler.place, "a second handler on " + site.point + " needs Linux 4.18",
                          {"merge the two handlers into one"});
    }
    for_each_reachable(handler.code.body, program, [&](const Node& node) {
      check_operation(node, handler.place_of(node), features);
    });
  }
}

}  // namespace boardtap::compile
