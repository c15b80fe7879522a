// Inlines every call of a kernel probe's handler, since BPF on 32-bit ARM has none, and in other
// handlers the calls that lead to a read. Refuses a read that is then still out of reach.
#include "base/graph.h"
#include "compile/ir/build.h"
#include "compile/ir/effects.h"
#include "compile/ir/inline_calls.h"
#include "compile/ir/placed_failure.h"
#include "compile/ir/simplify.h"
#include "compile/passes/passes.h"

namespace boardtap::compile {
namespace {

using Test = bool (*)(const Node&);

// The agent itself can read the kernel's memory, but has no registers or process to read.
bool needs_probe(const Node& node) { return reads_probe(node) && !agent_can_read(node); }

// Marks the functions that make such a read, themselves or through a call.
std::vector<bool> probe_readers(const ir::Program& program, Test is_read) {
  Graph callers(program.functions.size());
  std::vector<uint32_t> found;
  for (uint32_t i = 0; i < callers.size(); i++) {
    ir::for_each(program.functions[i].body, [&](const Node& node) {
      if (node.op == Op::Call) callers[node.index].push_back(i);
      if (is_read(node)) found.push_back(i);
    });
  }
  return reachable(callers, std::move(found));
}

// The VM runs the calls that are left, and it has no probe to read.
void check_reads(const ir::Handler& handler, const ir::Program& program,
                 const std::vector<bool>& readers, Test is_read) {
  const bool probe = wire::in_kernel(handler.site.trigger());
  ir::for_each(handler.code.body, [&](const Node& node) {
    const wire::Place place = handler.place_of(node);
    const bool call = node.op == Op::Call && readers[node.index];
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

}  // namespace

void inline_and_simplify(ir::Program& program, const Target& target) {
  const Test is_beyond_agent = target.facts.cpu == arch::Cpu::Other ? reads_probe : needs_probe;
  const std::vector<bool> kernel_readers = probe_readers(program, reads_probe);
  const std::vector<bool> agent_readers = probe_readers(program, is_beyond_agent);
  const std::vector<bool> all(kernel_readers.size(), true);
  for (ir::Handler& handler : program.handlers) {
    const bool probe = wire::in_kernel(handler.site.trigger());
    const std::vector<bool>& readers = probe ? kernel_readers : agent_readers;
    const bool reads = ir::any_of(handler.code.body, [&](const Node& node) {
      return is_beyond_agent(node) || (node.op == Op::Call && readers[node.index]);
    });
    if (!probe && !reads) continue;
    inline_calls(handler.code, program, probe ? all : readers);
    simplify(handler.code, handler.site, program);
    check_reads(handler, program, readers, is_beyond_agent);
  }
}

}  // namespace boardtap::compile
