// The BPF back end. It emits only what the 32-bit JIT compiles: no atomics, no calls between
// programs and no 64-bit division.
#pragma once

#include <cstdint>
#include <exception>
#include <set>
#include <vector>

#include "compile/generate.h"
#include "compile/ir/ir.h"
#include "compile/placement/sharing.h"
#include "wire/plan/kernel_plan.h"

namespace boardtap::compile::bpf {

struct Handler {
  uint32_t index = 0;  // In the program.
  ir::Function code;
  bool split = false;                 // It is a kernel half,
  std::set<wire::Intrinsic> context;  // and the VM half asks for these.
};

// Whole handlers that do not fit in a BPF program.
struct TooLarge : std::exception {
  std::vector<uint32_t> handlers;
};

// Throws TooLarge, or PlacedFailure for a kernel half that does not fit.
wire::KernelPlan generate(const std::vector<Handler>& handlers, const ir::Program& program,
                          const std::vector<Share>& shares, const Target& target);

}  // namespace boardtap::compile::bpf
