#include "compile/bpf/layout.h"

#include <algorithm>
#include <numeric>

#include "compile/bpf/capacity.h"
#include "compile/bpf/generate.h"
#include "compile/effects.h"
#include "compile/ir_build.h"

namespace boardtap::compile::bpf {
namespace {

using wire::BpfMap;
using wire::Sharing;
using wire::Type;

constexpr uint32_t kHashEntryOverhead = 64;

uint32_t size_of(Type type, const wire::Limits& limits) {
  return type == Type::String ? align8(limits.string_size) : 8;
}

// Notes one use of a global. An accumulator's keys come only from the kernel, so they need be no
// longer than the longest that a handler can make.
void note_use(Layout& layout, const ir::Node& node, const Handler& handler,
              const Capacities& capacities, const ir::Program& program, Sharing sharing) {
  const wire::Global& global = program.globals[node.index];
  const auto [entry, added] = layout.shared.emplace(node.index, layout.plan.globals.size());
  if (added) {
    layout.plan.globals.push_back({node.index, sharing, std::vector<uint32_t>(global.keys.size()),
                                   cell_size(global, sharing, program.limits)});
  }
  wire::SharedGlobal& shared = layout.plan.globals[entry->second];
  if (added || (writes_global(node) && may_fail(node))) {
    shared.handler = handler.index;
    shared.place = node.place;
  }
  for (size_t i = 0; i < global.keys.size(); i++) {
    const bool fitted = global.keys[i] == Type::String && accumulates(sharing);
    const uint32_t size =
        fitted ? align8(capacities.of(node.args[i])) : size_of(global.keys[i], program.limits);
    shared.key_sizes[i] = std::max(shared.key_sizes[i], size);
  }
}

void assign_maps(Layout& layout, const ir::Program& program, uint32_t cpus) {
  wire::KernelPlan& plan = layout.plan;
  plan.maps.resize(wire::kFixedMaps);
  uint32_t control_size = 8;
  uint32_t delta_size = 0;
  uint32_t largest_cell = 0;
  for (wire::SharedGlobal& shared : plan.globals) {
    const bool per_cpu = accumulates(shared.sharing);
    if (shared.key_sizes.empty()) {
      uint32_t& size = per_cpu ? delta_size : control_size;
      shared.offset = size;
      size += shared.cell_size;
      continue;
    }
    const uint32_t key_size = std::accumulate(shared.key_sizes.begin(), shared.key_sizes.end(),
                                              per_cpu ? wire::kCpuKeySize : 0);
    // Few keys are ever reached from more than one lane, so twice the room does for all of them.
    const uint32_t copies = per_cpu ? cpus * std::min(plan.lanes, 2U) : 1;
    const uint32_t entries = program.globals[shared.global].capacity * copies;
    shared.map = static_cast<uint32_t>(plan.maps.size());
    plan.maps.insert(plan.maps.end(), per_cpu ? plan.banks : 1,
                     {BpfMap::Kind::Hash, key_size, shared.cell_size, entries});
    largest_cell = std::max(largest_cell, shared.cell_size);
  }
  layout.zeros = control_size;
  plan.maps[wire::kControlMap] = {BpfMap::Kind::Array, 4, control_size + largest_cell, 1};
  plan.maps[wire::kStopMap] = {BpfMap::Kind::Array, 4, 8, 1};
  plan.maps[wire::kScratchMap] = {BpfMap::Kind::PerCpuArray, 4, sizeof(wire::Counters), plan.lanes};
  plan.maps[wire::kDeltaMap] = {BpfMap::Kind::PerCpuArray, 4, std::max(delta_size, 8U),
                                plan.banks * plan.lanes};
  plan.maps[wire::kRecordMap] = {BpfMap::Kind::PerfBuffers, 4, 4, cpus};
}

}  // namespace

uint32_t cell_size(const wire::Global& global, Sharing sharing, const wire::Limits& limits) {
  if (sharing == Sharing::Latest) return wire::kCellLatest + size_of(global.type, limits);
  if (sharing != Sharing::Stat) return wire::kCellValue + size_of(global.type, limits);
  uint32_t size = wire::kCellBuckets;
  for (const wire::Histogram& histogram : global.histograms) {
    size += 8 * static_cast<uint32_t>(bucket_count(histogram));
  }
  return size;
}

uint64_t most_bytes(const wire::Global& global, Sharing sharing, const wire::Limits& limits,
                    uint32_t cpus) {
  uint64_t entry = cell_size(global, sharing, limits);
  if (global.keys.empty()) return entry;
  for (const Type key : global.keys) entry += size_of(key, limits);
  return (entry + kHashEntryOverhead) * global.capacity * (accumulates(sharing) ? 2 * cpus : 1);
}

Layout lay_out(const std::vector<Handler>& handlers, const ir::Program& program,
               const std::vector<Share>& shares, const wire::Facts& facts) {
  Layout layout;
  for (const ir::Handler& handler : program.handlers) {
    if (handler.site.trigger == wire::Trigger::Timer) layout.plan.banks = 2;
  }
  for (const Handler& handler : handlers) {
    const wire::Trigger trigger = program.handlers[handler.index].site.trigger;
    if (trigger == wire::Trigger::Tracepoint) layout.plan.lanes = wire::kMaxLanes;
  }
  for (const ir::Walk& walk : program.walks) layout.walked.insert(walk.global);
  for (const Handler& handler : handlers) {
    const Capacities capacities(handler.code, program.limits.string_size);
    // A backtrace in a tracepoint starts at an address in the kernel's text.
    if (program.handlers[handler.index].site.frame_end != 0 &&
        layout.anchor("") == layout.plan.anchors.size()) {
      layout.plan.anchors.emplace_back();
    }
    ir::for_each(handler.code.body, [&](const ir::Node& node) {
      if (const auto global = global_of(node, program)) {
        note_use(layout, node, handler, capacities, program, shares[*global].sharing);
      }
      if (node.op == ir::Op::KernelAddress &&
          layout.anchor(node.text) == layout.plan.anchors.size()) {
        layout.plan.anchors.push_back(node.text);
      }
      layout.stoppable |=
          !handler.split && (may_fail(node) || ir::is_intrinsic(node, wire::Intrinsic::Exit));
    });
  }
  assign_maps(layout, program, facts.cpus);
  return layout;
}

}  // namespace boardtap::compile::bpf
