#include "compile/bpf/generate.h"

#include <algorithm>

#include "compile/bpf/emitter.h"
#include "compile/bpf/layout.h"
#include "compile/placed_failure.h"

namespace boardtap::compile::bpf {

wire::KernelPlan generate(const std::vector<Handler>& handlers, const ir::Program& program,
                          const std::vector<Share>& shares, const Target& target) {
  Layout layout = lay_out(handlers, program, shares, target.facts);
  TooLarge too_large;
  for (const Handler& handler : handlers) {
    Emitter emitter(handler, program, layout, target);
    try {
      layout.plan.programs.push_back(emitter.run());
    } catch (const PlacedFailure&) {
      if (handler.split) throw;
      too_large.handlers.push_back(handler.index);
    }
    layout.plan.sends_records |= emitter.sends_records();
    uint32_t& scratch_size = layout.plan.maps[wire::kScratchMap].value_size;
    scratch_size = std::max(scratch_size, emitter.scratch_size());
  }
  if (!too_large.handlers.empty()) throw std::move(too_large);
  return std::move(layout.plan);
}

}  // namespace boardtap::compile::bpf
