// Refuses a site that needs a uprobe, on a kernel that has none.
#include "base/failure.h"
#include "compile/passes/passes.h"

namespace boardtap::compile {

void check_uprobes(ir::Program& program, const PassContext& context) {
  const wire::Features& features = context.target.facts.features;
  if (!features.kprobe_events || features.uprobe_events) return;
  for (const ir::Handler& handler : program.handlers) {
    if (!handler.site.is_uprobe()) continue;
    throw Failure("the board's kernel cannot probe " + handler.site.point,
                  {"probes in 64-bit programs need CONFIG_UPROBE_EVENTS"});
  }
}

}  // namespace boardtap::compile
