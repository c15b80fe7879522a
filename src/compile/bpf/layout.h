// Lays the shared globals out in BPF maps.
#pragma once

#include <algorithm>
#include <cstdint>
#include <map>
#include <set>
#include <vector>

#include "compile/ir/ir.h"
#include "compile/placement/sharing.h"
#include "wire/plan/kernel_plan.h"
#include "wire/protocol/facts.h"
#include "wire/runtime/cells.h"

namespace boardtap::compile::bpf {

struct Handler;

// A per-CPU value holds at most 32 KB, which is also the reach of an instruction's offset.
inline constexpr uint32_t kMaxScratchSize = 32760;
inline constexpr uint32_t kMaxValueSize = 16000;
inline constexpr uint32_t kMaxCellSize = 16000;

// A map hashes and compares all of a key's bytes. So an accumulator with long strings for keys has
// a second map, for those that fit in this many.
inline constexpr uint32_t kShortKey = 32;

// The verifier gives up with 8,192 branches still to follow.
inline constexpr uint64_t kMaxBranches = 8000;

// A scratch value starts with the counters, a fault and what a handler keeps of its context.
inline constexpr uint32_t kScratchHeader = sizeof(wire::Counters) + 56;
// Where the scratch map is a plain array, each CPU's value is this far after the last.
inline constexpr int32_t kScratchShift = 15;

// Before Linux 4.18. emit_stack_only.cc says what that means. With no board, no feature is known.
constexpr bool is_stack_only(const wire::Features& features) {
  return features.bpf && !features.map_arguments;
}

uint32_t cell_size(const wire::Global& global, wire::Sharing sharing, const wire::Limits& limits);

// An upper bound on the kernel memory of an array, or the size of a scalar's cell.
uint64_t max_bytes(const wire::Global& global, wire::Sharing sharing, const wire::Limits& limits,
                   uint32_t cpus);

struct Layout {
  wire::KernelPlan plan;
  std::map<uint32_t, size_t> shared;  // From a global to its entry in plan.globals.
  std::set<uint32_t> iterated;        // Arrays whose order a foreach could show.
  // For each handler whose loops go through tail calls: the first of a map for each loop.
  std::map<uint32_t, uint32_t> loop_maps;
  uint32_t zeros = 0;         // Where the control map has a cell's worth of zeros.
  bool is_preempted = false;  // Handlers need not give up their levels in the order that they nest.
  bool stoppable = false;     // Some handler can set the stop map.
  uint32_t record = kScratchHeader;  // Where the scratch value has the record.
  // With `is_preempted`: where a level's scratch value names the hit that is making a tail call.
  uint32_t level_holder = 0;
  uint32_t owner_size = 0;  // Of what an accumulator's key starts with.

  // Then a program has the address of its scratch value with no lookup.
  bool has_plain_scratch() const {
    return plan.maps[wire::kScratchMap].kind == wire::BpfMap::Kind::Array;
  }

  const wire::SharedGlobal& of(uint32_t global) const { return plan.globals[shared.at(global)]; }
  const wire::SharedGlobal* with_short_keys(uint32_t global) const {
    const size_t next = shared.at(global) + 1;
    return next < plan.globals.size() && plan.globals[next].global == global ? &plan.globals[next]
                                                                             : nullptr;
  }
};

// The loops of the `chained` handlers go through tail calls, as all do where BPF has none.
Layout lay_out(const std::vector<Handler>& handlers, const ir::Program& program,
               const std::vector<Share>& shares, const wire::Facts& facts,
               const std::set<uint32_t>& chained);

}  // namespace boardtap::compile::bpf
