// Sets Site::needs_user_stack, for the handlers that take a program's backtrace.
#include "compile/ir/effects.h"
#include "compile/passes/passes.h"

namespace boardtap::compile {

void mark_user_stacks(ir::Program& program, const Target&) {
  for (ir::Handler& handler : program.handlers) {
    handler.site.needs_user_stack |= wire::in_kernel(handler.site.trigger()) &&
                                     reaches(handler.code.body, program, Intrinsic::UserFrame);
  }
}

}  // namespace boardtap::compile
