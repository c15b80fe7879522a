// Turns the registers that a stub's handler reads into reads from where the trigger has them.
#include "compile/passes/passes.h"
#include "compile/stubs/registers.h"

namespace boardtap::compile {

void read_stub_registers(ir::Program& program, const Target& target) {
  for (ir::Handler& handler : program.handlers) {
    if (handler.site.is_stub()) read_through_trigger(handler, target.facts.cpu);
  }
}

}  // namespace boardtap::compile
