// Refuses a script that has no handler to run.
#include "lang/passes/passes.h"

namespace boardtap::lang {

void check_probes(Program& program, const PassContext& context) {
  const syntax::File& script = context.declarations.script();
  if (!program.handlers.empty()) return;
  if (script.probes.empty()) {
    throw ScriptError({}, "the script has no probes",
                      {R"(it needs at least one, such as: probe begin { println("hello") })"});
  }
  throw ScriptError(script.probes[0].points[0].point.location,
                    "none of the script's probe points exists",
                    {"remove the ? or ! after a point to see why"});
}

}  // namespace boardtap::lang
