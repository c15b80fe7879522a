// The BPF back end. It emits only what the 32-bit JIT compiles: no atomics, no calls between
// programs and no 64-bit division.
#pragma once

#include <cstdint>
#include <set>

#include "compile/back_end.h"
#include "compile/ir/ir.h"

namespace boardtap::compile::bpf {

struct Handler {
  uint32_t index = 0;  // In the program.
  ir::Function code;
  bool split = false;           // It is a kernel half,
  std::set<Intrinsic> context;  // and the VM half asks for these.
};

// Places each handler, and gives the VM whatever the kernel cannot run. The handlers of kernel
// probes must have been inlined and simplified. Throws PlacedFailure.
Generated generate(const ir::Program& program, const Target& target);

}  // namespace boardtap::compile::bpf
