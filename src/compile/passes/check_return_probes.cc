// Refuses a kretprobe that this kernel cannot place, or in which it cannot give a backtrace.
#include "compile/ir/effects.h"
#include "compile/ir/placed_failure.h"
#include "compile/passes/kretprobe_names.h"
#include "compile/passes/passes.h"

namespace boardtap::compile {

void check_return_probes(ir::Program& program, const PassContext& context) {
  const wire::Features& features = context.target.facts.features;
  symbols::Kernel& kernel = context.kernel;
  std::optional<KretprobeNames> names;
  for (const ir::Handler& handler : program.handlers) {
    const wire::Site& site = handler.site;
    if (site.trigger() != wire::Trigger::KernelReturn) continue;
    if (reaches(handler.code.body, program, Intrinsic::StackFrame) &&
        kernel.symbols().find(kOlderTrampoline) != nullptr) {
      throw PlacedFailure(handler.place, "a backtrace in a return probe needs Linux 5.16",
                          {"take it at the function's entry, as in @entry(backtrace())"});
    }
    if (features.return_offsets || !features.kprobe_events || site.optional) continue;
    if (!names) names.emplace(kernel.symbols());
    const wire::Kprobe& kprobe = *site.kprobe();
    if (kprobe.anchor.is_text_start() ? !names->of(kprobe.offset).empty() : kprobe.offset == 0)
      continue;
    throw PlacedFailure(handler.place, "a probe on " + site.point + " needs Linux 4.12",
                        {"older kernels place a kretprobe by name, and another function has this "
                         "name; add ? to skip it"});
  }
}

}  // namespace boardtap::compile
