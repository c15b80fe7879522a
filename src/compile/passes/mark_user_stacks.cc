// Sets Site::needs_user_stack, for the handlers that take a program's backtrace.
#include "compile/ir/build.h"
#include "compile/ir/effects.h"
#include "compile/passes/passes.h"

namespace boardtap::compile {

void mark_user_stacks(ir::Program& program, const Target&) {
  const auto unwinds = [](const ir::Node& node) {
    return ir::is_intrinsic(node, wire::Intrinsic::UserFrame);
  };
  for (ir::Handler& handler : program.handlers) {
    handler.site.needs_user_stack |= wire::in_kernel(handler.site.trigger()) &&
                                     any_reachable(handler.code.body, program, unwinds);
  }
}

}  // namespace boardtap::compile
