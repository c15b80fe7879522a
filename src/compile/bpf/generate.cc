#include "compile/bpf/generate.h"

#include <algorithm>
#include <iterator>

#include "compile/bpf/emitter.h"
#include "compile/bpf/layout.h"
#include "compile/ir/build.h"
#include "compile/ir/placed_failure.h"

namespace boardtap::compile::bpf {
namespace {

bool prints(const Handler& handler) {
  return ir::any_of(handler.code.body, [](const ir::Node& node) {
    return node.op == ir::Op::Print || ir::is_intrinsic(node, wire::Intrinsic::Warn);
  });
}

constexpr uint32_t kSpillBytes = 512 << 10;
constexpr uint32_t kSpillEntryOverhead = 64;

// Adds to `chained` the handlers whose loops turn out to have too many branches.
wire::KernelPlan emit(const std::vector<Handler>& handlers, const ir::Program& program,
                      const std::vector<Share>& shares, const Target& target,
                      std::set<uint32_t>& chained) {
  Layout layout = lay_out(handlers, program, shares, target.facts, chained);
  const bool survives = program.limits.errors > 0;
  TooLarge too_large;
  wire::BpfMap& spill = layout.plan.maps[wire::kSpillMap];
  for (const Handler& handler : handlers) {
    Emitter emitter(handler, program, layout, target);
    try {
      std::ranges::move(emitter.run(), std::back_inserter(layout.plan.programs));
    } catch (const PlacedFailure&) {
      if (handler.split) throw;
      too_large.handlers.push_back(handler.index);
    }
    if (emitter.branches_in_rounds() > kMaxBranches) chained.insert(handler.index);
    layout.plan.sends_records |= emitter.sends_records();
    layout.plan.streams |=
        emitter.sends_records() && (handler.split || survives || prints(handler));
    uint32_t& scratch_size = layout.plan.maps[wire::kScratchMap].value_size;
    scratch_size = std::max(scratch_size, emitter.scratch_size());
    if (emitter.spills()) spill.value_size = std::max(spill.value_size, emitter.record_size());
    if (emitter.spills() && layout.plan.streams) {
      spill.entries = kSpillBytes / (spill.value_size + kSpillEntryOverhead);
    }
  }
  if (!too_large.handlers.empty()) throw std::move(too_large);
  return std::move(layout.plan);
}

}  // namespace

wire::KernelPlan generate(const std::vector<Handler>& handlers, const ir::Program& program,
                          const std::vector<Share>& shares, const Target& target) {
  std::set<uint32_t> chained;
  wire::KernelPlan plan = emit(handlers, program, shares, target, chained);
  return chained.empty() ? plan : emit(handlers, program, shares, target, chained);
}

}  // namespace boardtap::compile::bpf
