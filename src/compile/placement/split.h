// Cuts a handler that the kernel cannot run into two halves that together can.
//
// The kernel half follows the handler as far as it can, filters, and captures what the handler
// reads of the probe. Where only the VM can tell which way the handler goes, it goes every way.
// The VM half is the whole handler, with captured values in place of those reads.
#pragma once

#include <cstdint>
#include <set>
#include <vector>

#include "compile/ir/ir.h"
#include "compile/placement/sharing.h"
#include "wire/protocol/facts.h"

namespace boardtap::compile {

struct Halves {
  ir::Function kernel;
  ir::Function vm;
  // Thread-keyed arrays that the kernel half cannot keep up to date. Unless this is empty, the
  // halves are of no use: move these to the VM and split again.
  std::set<uint32_t> demoted;
};

// Throws PlacedFailure if the handler reads at an address that the kernel cannot work out.
Halves split(const ir::Function& handler, const ir::Program& program,
             const std::vector<Share>& shares, const wire::Features& features);

}  // namespace boardtap::compile
