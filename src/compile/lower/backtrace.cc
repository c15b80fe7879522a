// What a handler that takes a backtrace needs of its site.
#include <optional>

#include "compile/ir/effects.h"
#include "compile/lower/finish.h"
#include "symbols/kernel/addresses.h"

namespace boardtap::compile::lowering {

bool needs_call_frames(const ir::Handler& handler, Unit& unit) {
  if (!wire::in_kernel(handler.site.trigger()) || handler.site.user() ||
      arch::traits(unit.kernel().identity().cpu).kernel.has_frame_records) {
    return false;
  }
  std::optional<wire::Place> place;
  for_each_reachable(handler.code.body, unit.program(), [&](const Node& node) {
    if (!place && node.is(Intrinsic::StackFrame)) place = node.place;
  });
  if (!place) return false;
  try {
    unit.kernel().debug_info("a backtrace on " +
                             std::string(arch::traits(unit.kernel().identity().cpu).title));
  } catch (const symbols::Unreadable& cause) {
    throw lang::ScriptError(unit.places().diagnostic(*place, cause.what(), cause.notes()));
  }
  return true;
}

void find_tracepoint_frame(ir::Handler& handler, size_t arguments, Unit& unit) {
  if (handler.site.kprobe()) return;
  auto* tracepoint = handler.site.as<wire::Tracepoint>();
  const auto frame =
      tracepoint->is_raw ? symbols::find_arguments_frame(unit.kernel(), arguments) : std::nullopt;
  if (!frame) {
    throw lang::ScriptError(unit.places().diagnostic(
        handler.place, "this kernel gives no way to take a backtrace at " + handler.site.point,
        {"take it in a kernel.function probe on the code that has the tracepoint"}));
  }
  tracepoint->frame_code = frame->code.bytes;
  tracepoint->frame_end = frame->end;
}

}  // namespace boardtap::compile::lowering
