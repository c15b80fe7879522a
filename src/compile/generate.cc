#include "compile/generate.h"

#include <algorithm>
#include <utility>

#include "compile/bpf/features.h"
#include "compile/bpf/generate.h"
#include "compile/bytecode.h"
#include "compile/capture/generate.h"
#include "compile/ir/build.h"
#include "compile/ir/effects.h"
#include "compile/ir/placed_failure.h"
#include "compile/passes/agent_reads.h"
#include "compile/passes/inline_calls.h"
#include "compile/passes/late_entries.h"
#include "compile/passes/own_hits.h"
#include "compile/passes/simplify.h"
#include "compile/placement/placement.h"
#include "compile/stubs/registers.h"

namespace boardtap::compile {
namespace {

using ir::Node;

using Test = bool (*)(const Node&);

// The agent itself can read the kernel's memory, but has no registers or process to read.
bool needs_probe(const Node& node) { return reads_probe(node) && !agent_can_read(node); }

// Marks the functions that make such a read, themselves or through a call.
std::vector<bool> probe_readers(const ir::Program& program, Test is_read) {
  std::vector<bool> readers(program.functions.size());
  std::vector<std::vector<uint32_t>> callers(readers.size());
  std::vector<uint32_t> found;
  for (uint32_t i = 0; i < readers.size(); i++) {
    ir::for_each(program.functions[i].body, [&](const Node& node) {
      if (node.op == ir::Op::Call) callers[node.index].push_back(i);
      if (is_read(node)) found.push_back(i);
    });
  }
  while (!found.empty()) {
    const uint32_t function = found.back();
    found.pop_back();
    if (readers[function]) continue;
    readers[function] = true;
    found.insert(found.end(), callers[function].begin(), callers[function].end());
  }
  return readers;
}

// The VM runs the calls that are left, and it has no probe to read.
void check_reads(const ir::Handler& handler, const ir::Program& program,
                 const std::vector<bool>& readers, Test is_read) {
  const bool probe = wire::in_kernel(handler.site.trigger());
  ir::for_each(handler.code.body, [&](const Node& node) {
    const wire::Place place = node.place != wire::kNoPlace ? node.place : handler.place;
    const bool call = node.op == ir::Op::Call && readers[node.index];
    if (!probe && (call || is_read(node))) {
      const char* what = is_read == needs_probe ? "a process's memory" : "memory";
      throw PlacedFailure(
          place,
          "registers and " + std::string(what) + " cannot be read in probe " + handler.site.point,
          {"read the value in a kernel probe, and keep it in a global for this one"});
    }
    if (call) {
      throw PlacedFailure(
          place,
          "'" + program.functions[node.index].name +
              "' reads registers or memory, and is recursive or too large to run at the probe",
          {"write it as a loop, or read the values first and pass them in"});
    }
  });
}

void prepare(ir::Program& program, const Target& target) {
  const Test is_beyond_agent = target.facts.cpu == arch::Cpu::Other ? reads_probe : needs_probe;
  const std::vector<bool> kernel_readers = probe_readers(program, reads_probe);
  const std::vector<bool> agent_readers = probe_readers(program, is_beyond_agent);
  const std::vector<bool> all(kernel_readers.size(), true);
  for (ir::Handler& handler : program.handlers) {
    const bool probe = wire::in_kernel(handler.site.trigger());
    const std::vector<bool>& readers = probe ? kernel_readers : agent_readers;
    const bool reads = ir::any_of(handler.code.body, [&](const Node& node) {
      return is_beyond_agent(node) || (node.op == ir::Op::Call && readers[node.index]);
    });
    if (!probe && !reads) continue;
    inline_calls(handler.code, program, probe ? all : readers);
    simplify(handler.code, handler.site, program);
    check_reads(handler, program, readers, is_beyond_agent);
    if (handler.site.is_stub()) read_through_trigger(handler, target.facts.cpu);
  }
}

// The kernel counts no actions, and with them gone more of a handler folds away.
ir::Function for_kernel(ir::Function code, const wire::Site& site, const ir::Program& program) {
  ir::for_each(code.body, [](Node& node) {
    if (node.op == ir::Op::Step) node = ir::nothing();
  });
  simplify(code, site, program);
  return code;
}

std::set<wire::Intrinsic> context_used(const ir::Function& code, const ir::Program& program) {
  std::set<wire::Intrinsic> used;
  for_each_reachable(code.body, program, [&](const Node& node) {
    if (node.op != ir::Op::Intrinsic) return;
    const wire::IntrinsicInfo& info = wire::info(ir::intrinsic_of(node));
    if (info.purity == wire::Purity::Context) used.insert(info.id);
    if (info.id == wire::Intrinsic::StackFrame) used.insert(wire::Intrinsic::Stack);
  });
  return used;
}

void mark_user_stacks(ir::Program& program) {
  for (ir::Handler& handler : program.handlers) {
    for_each_reachable(handler.code.body, program, [&](const Node& node) {
      handler.site.needs_user_stack |= wire::in_kernel(handler.site.trigger()) &&
                                       ir::is_intrinsic(node, wire::Intrinsic::UserFrame);
    });
  }
}

bool needs_capture(const ir::Program& program, const Target& target) {
  const auto probe = std::ranges::find_if(program.handlers, [](const auto& handler) {
    return wire::in_kernel(handler.site.trigger());
  });
  if (probe == program.handlers.end()) return false;
  if (target.engine == Engine::Capture) return true;
  // With no board at hand, no feature is known.
  const bool lacks_bpf = target.facts.features.kprobe_events && !target.facts.features.bpf;
  if (target.engine && lacks_bpf) {
    throw PlacedFailure(probe->place, "this --engine needs BPF, and the board's kernel has none",
                        {"leave out --engine, and ftrace captures what the handler reads"});
  }
  return lacks_bpf;
}

Generated with_bpf(const ir::Program& program, const Target& target,
                   const std::set<uint32_t>& too_large) {
  Placed placed = place(program, target, too_large);

  wire::Plan plan{.limits = program.limits, .globals = program.globals};
  std::vector<const ir::Function*> vm_code;
  std::vector<bpf::Handler> kernel_code;
  for (uint32_t i = 0; i < program.handlers.size(); i++) {
    const ir::Handler& handler = program.handlers[i];
    const Engine engine = placed.placements[i].engine;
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
  plan.bytecode = generate_bytecode(program, vm_code);
  if (!kernel_code.empty())
    plan.kernel = bpf::generate(kernel_code, program, placed.shares, target);
  // The kprobe that is attached last runs first. So an entry probe sees the return address before a
  // return probe replaces it, which a backtrace needs.
  auto& programs = plan.kernel.programs;
  std::stable_partition(programs.begin(), programs.end(), [&](const wire::BpfProgram& each) {
    const wire::Site& site = plan.handlers[each.handler].site;
    return site.is_return() && !site.is_stub();
  });
  // With an event for each, they run in the script's order only if they are attached in reverse.
  if (plan.kernel.is_stack_only) {
    std::reverse(std::ranges::find_if(programs,
                                      [&](const wire::BpfProgram& each) {
                                        const wire::Site& site = plan.handlers[each.handler].site;
                                        return site.trigger() != wire::Trigger::KernelReturn;
                                      }),
                 programs.end());
  }
  return {std::move(plan), std::move(placed.placements)};
}

}  // namespace

Generated generate(ir::Program program, const Target& target) {
  prepare(program, target);
  leave_out_own_hits(program, target.is_standalone);
  mark_user_stacks(program);
  if (needs_capture(program, target)) return capture::generate(std::move(program), target);
  bpf::check_features(program, target.facts.features);
  move_to_late_entries(program, target);
  // Only emitting a handler shows whether it fits. Its kernel half alone still may.
  std::set<uint32_t> too_large;
  while (true) {
    try {
      return with_bpf(program, target, too_large);
    } catch (const bpf::TooLarge& failure) {
      too_large.insert(failure.handlers.begin(), failure.handlers.end());
    }
  }
}

}  // namespace boardtap::compile
