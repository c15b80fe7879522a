#include "compile/bpf/generate.h"

#include <algorithm>

#include "compile/bpf/emitter.h"
#include "compile/bpf/layout.h"

namespace boardtap::compile::bpf {

wire::KernelPlan generate(const std::vector<Handler>& handlers, const ir::Program& program,
                          const std::vector<Share>& shares, const Target& target) {
  Layout layout = lay_out(handlers, program, shares, target.facts);
  for (const Handler& handler : handlers) {
    Emitter emitter(handler, program, layout, target);
    layout.plan.programs.push_back(emitter.run());
    layout.plan.sends_records |= emitter.sends_records();
    uint32_t& scratch_size = layout.plan.maps[wire::kScratchMap].value_size;
    scratch_size = std::max(scratch_size, emitter.scratch_size());
  }
  return std::move(layout.plan);
}

}  // namespace boardtap::compile::bpf
