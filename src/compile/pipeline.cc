#include "compile/pipeline.h"

#include <algorithm>
#include <utility>

#include "compile/bpf/generate.h"
#include "compile/capture/generate.h"
#include "compile/passes/passes.h"

namespace boardtap::compile {
namespace {

void choose_stubs(ir::Program& program, const PassContext& context) {
  context.stubs.choose(program, context.places, context.warnings);
}
void add_stubs(wire::Plan& plan, const PassContext& context) { context.stubs.add_to(plan); }

constexpr SitePass* kSitePasses[] = {
    choose_stubs,         // Keeps the sites in programs that can be patched.
    check_uprobes,        // The kernel has uprobes, if any site needs one.
    check_return_probes,  // The kernel can place each kretprobe.
};

constexpr IrPass* kIrPasses[] = {
    inline_and_simplify,  // Leaves no read of registers or memory inside a call.
    read_stub_registers,  // A stub's handler finds registers where its trigger has them.
    skip_own_hits,        // Keeps a script's output from feeding its own probes.
    mark_user_stacks,     // Notes the sites that must copy a program's stack.
};

// These run only if the BPF back end is chosen.
constexpr IrPass* kBpfPasses[] = {
    check_bpf_features,    // The kernel's BPF is new enough.
    move_to_late_entries,  // Moves kprobes to instructions where they cost less.
};

constexpr PlanPass* kPlanPasses[] = {
    add_system_call_table,  // As much of it as the bytecode uses.
    add_stubs,              // The machine code for the sites that choose_stubs kept.
    complete_kprobes,       // The addresses that the agent needs beside the sites'.
};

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

}  // namespace

Generated generate(ir::Program program, const Target& target) {
  for (IrPass* pass : kIrPasses) pass(program, target);
  if (needs_capture(program, target)) return capture::generate(std::move(program), target);
  for (IrPass* pass : kBpfPasses) pass(program, target);
  return bpf::generate(program, target);
}

Generated run_pipeline(ir::Program program, const Target& target, symbols::Kernel& kernel,
                       const Places& places, lang::Warnings& warnings) {
  Stubs stubs(kernel, target.facts);
  const PassContext context{target, kernel, stubs, places, warnings};
  for (SitePass* pass : kSitePasses) pass(program, context);
  try {
    Generated generated = generate(std::move(program), target);
    for (PlanPass* pass : kPlanPasses) pass(generated.plan, context);
    return generated;
  } catch (const PlacedFailure& failure) {
    throw CodeFailure(failure);
  }
}

}  // namespace boardtap::compile
