#include "compile/bpf/generate.h"

#include <algorithm>
#include <iterator>

#include "compile/bpf/emitter.h"
#include "compile/bpf/join.h"
#include "compile/bpf/layout.h"
#include "compile/bytecode/generate.h"
#include "compile/ir/build.h"
#include "compile/ir/effects.h"
#include "compile/ir/placed_failure.h"
#include "compile/ir/simplify.h"
#include "compile/placement/idioms.h"

namespace boardtap::compile::bpf {
namespace {

// Whole handlers that do not fit in a BPF program.
struct TooLarge : std::exception {
  std::vector<uint32_t> handlers;
};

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
    if (emitter.branches_in_iterations() > kMaxBranches) chained.insert(handler.index);
    layout.plan.sends_records |= emitter.sends_records();
    layout.plan.streams |= emitter.sends_records() &&
                           (handler.split || survives || prints(handler.code.body, program));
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

// The kernel counts no actions, and with them gone more of a handler folds away.
ir::Function for_kernel(ir::Function code, const wire::Site& site, const ir::Program& program) {
  ir::for_each(code.body, [](Node& node) {
    if (node.op == Op::Step) node = ir::nothing();
  });
  simplify(code, site, program);
  return code;
}

std::set<Intrinsic> context_used(const ir::Function& code, const ir::Program& program) {
  std::set<Intrinsic> used;
  for_each_reachable(code.body, program, [&](const Node& node) {
    if (ir::has_purity(node, wire::Purity::Context)) used.insert(ir::intrinsic_of(node));
    if (node.is(Intrinsic::StackFrame)) used.insert(Intrinsic::Stack);
  });
  return used;
}

Generated place_and_emit(const ir::Program& written, const Target& target,
                         const std::set<uint32_t>& too_large) {
  PlacedWithIdioms found = place_with_idioms(written, target, too_large);
  const ir::Program& program = found.rewritten ? *found.rewritten : written;
  Placed& placed = found.placed;

  wire::Plan plan{.limits = program.limits, .globals = program.globals, .anchors = program.anchors};
  std::vector<const ir::Function*> vm_code;
  std::vector<Handler> kernel_code;
  for (uint32_t i = 0; i < program.handlers.size(); i++) {
    const ir::Handler& handler = program.handlers[i];
    const Engine engine = placed.placements[i].engine;
    placed.placements[i].probe = handler.place;
    plan.handlers.push_back({handler.site});
    if (engine == Engine::Kernel) {
      kernel_code.push_back({i, for_kernel(handler.code, handler.site, program)});
      continue;
    }
    plan.handlers.back().function = static_cast<uint32_t>(vm_code.size());
    if (auto& halves = placed.halves[i]) {
      simplify(halves->vm, handler.site, program);
      vm_code.push_back(&halves->vm);
      kernel_code.push_back({i, for_kernel(std::move(halves->kernel), handler.site, program), true,
                             context_used(halves->vm, program)});
    } else {
      vm_code.push_back(&handler.code);
    }
  }
  plan.bytecode = bytecode::generate(program, vm_code);
  if (!kernel_code.empty()) {
    std::set<uint32_t> chained;
    plan.kernel = emit(kernel_code, program, placed.shares, target, chained);
    if (!chained.empty()) plan.kernel = emit(kernel_code, program, placed.shares, target, chained);
  }
  // The kprobe that is attached last runs first. So an entry probe sees the return address before a
  // return probe replaces it, which a backtrace needs.
  auto& programs = plan.kernel.programs;
  std::stable_partition(programs.begin(), programs.end(), [&](const wire::BpfProgram& each) {
    const wire::Site& site = plan.handlers[each.handler].site;
    return site.is_return() && !site.is_stub();
  });
  // With an event for each, they run in the script's order only if they are attached in reverse.
  if (plan.kernel.is_stack_only) {
    const auto is_kretprobe = [&](const wire::BpfProgram& each) {
      return plan.handlers[each.handler].site.trigger() == wire::Trigger::KernelReturn;
    };
    std::reverse(std::ranges::find_if_not(programs, is_kretprobe), programs.end());
  }
  join_call_programs(programs, program, target.facts);
  return {std::move(plan), std::move(placed.placements)};
}

}  // namespace

Generated generate(const ir::Program& program, const Target& target) {
  // Only emitting a handler shows whether it fits. Its kernel half alone still may.
  std::set<uint32_t> too_large;
  while (true) {
    try {
      return place_and_emit(program, target, too_large);
    } catch (const TooLarge& failure) {
      too_large.insert(failure.handlers.begin(), failure.handlers.end());
    }
  }
}

}  // namespace boardtap::compile::bpf
