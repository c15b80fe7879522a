#include "compile/bpf/layout.h"

#include <numeric>
#include <span>

#include "compile/bpf/capacity.h"
#include "compile/bpf/generate.h"
#include "compile/ir/build.h"
#include "compile/ir/effects.h"

namespace boardtap::compile::bpf {
namespace {

using wire::BpfMap;
using wire::Sharing;

constexpr uint32_t kHashEntryOverhead = 64;
// More would crowd out the record, and lie beyond the reach of one ARM instruction.
constexpr uint32_t kMaxDeltasInScratch = 3584;
constexpr uint32_t kMaxCpusInPlainScratch = 8;
constexpr uint32_t kTableSize = wire::kTableThreads * wire::kTableCellSize;
constexpr uint64_t kTablesShareOfMemory = 128;
constexpr uint64_t kShortKeysShareOfMemory = 64;
constexpr uint64_t kMaxTables = 4;

uint32_t size_of(Type type, const wire::Limits& limits) {
  return type == Type::String ? align8(limits.string_size) : 8;
}

bool is_unsigned_word(const Node& key) {
  if (key.op == Op::BitAnd && key.args[1].op == Op::Number) {
    return static_cast<uint64_t>(key.args[1].number) <= UINT32_MAX;
  }
  return key.is(Intrinsic::Pid, Intrinsic::Tid, Intrinsic::Uid, Intrinsic::Gid, Intrinsic::Cpu);
}

// Those that get entries before the kernel has them.
std::set<uint32_t> filled_at_start(const ir::Program& program) {
  std::set<uint32_t> globals;
  for (const ir::Handler& handler : program.handlers) {
    if (handler.site.trigger() != wire::Trigger::Begin) continue;
    for_each_reachable(handler.code.body, program, [&](const Node& node) {
      if (writes_global(node) && node.op != Op::Delete) globals.insert(node.index);
    });
  }
  return globals;
}

// Notes one use of a global. Where its keys come only from the kernel, they are `fitted`: no longer
// than the longest that a handler can make.
void note_use(Layout& layout, const Node& node, const Handler& handler,
              const Capacities& capacities, const ir::Program& program, Sharing sharing,
              bool fitted) {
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
  // All or none are narrow, which keeps each aligned.
  const auto keys = std::span(node.args).first(global.keys.size());
  const bool is_narrow = fitted && std::ranges::all_of(keys, is_unsigned_word);
  for (size_t i = 0; i < keys.size(); i++) {
    uint32_t size = is_narrow ? 4 : size_of(keys[i].type, program.limits);
    if (fitted && keys[i].type == Type::String) size = align8(capacities.of(keys[i]));
    shared.key_sizes[i] = std::max(shared.key_sizes[i], size);
  }
}

void add_short_keys(Layout& layout, const ir::Program& program, const wire::Facts& facts) {
  uint64_t left = layout.plan.is_stack_only ? 0 : facts.memory / kShortKeysShareOfMemory;
  std::vector<wire::SharedGlobal> all;
  for (wire::SharedGlobal shared : layout.plan.globals) {
    layout.shared[shared.global] = all.size();
    all.push_back(shared);
    uint64_t bytes = shared.cell_size + kHashEntryOverhead;
    for (uint32_t& size : shared.key_sizes) {
      if (size > 2 * kShortKey) size = kShortKey;
      bytes += size;
    }
    bytes *= uint64_t{program.globals[shared.global].capacity} * facts.cpus * 2;
    if (!accumulates(shared.sharing) || shared.key_sizes == all.back().key_sizes || bytes > left)
      continue;
    left -= bytes;
    all.push_back(std::move(shared));
  }
  layout.plan.globals = std::move(all);
}

// With no timer, nothing empties the deltas while handlers run, so they need no map of their own.
void move_deltas_to_scratch(Layout& layout, uint32_t delta_size) {
  if (layout.plan.banks > 1 || delta_size > kMaxDeltasInScratch) return;
  layout.plan.delta_map = wire::kScratchMap;
  for (wire::SharedGlobal& shared : layout.plan.globals) {
    if (accumulates(shared.sharing) && shared.key_sizes.empty()) shared.offset += layout.record;
  }
  layout.record += delta_size;
}

void assign_maps(Layout& layout, const ir::Program& program, const wire::Facts& facts) {
  wire::KernelPlan& plan = layout.plan;
  const uint32_t cpus = facts.cpus;
  layout.owner_size = cpus * plan.levels > 1 ? wire::kOwnerSize : 0;
  plan.maps.resize(wire::kSpillMap + 1);
  uint32_t control_size = wire::kControlHeaderSize;
  uint32_t delta_size = 0;
  uint32_t max_cell_size = 0;
  for (wire::SharedGlobal& shared : plan.globals) {
    const bool per_cpu = accumulates(shared.sharing);
    if (shared.key_sizes.empty()) {
      uint32_t& size = per_cpu ? delta_size : control_size;
      shared.offset = size;
      size += shared.cell_size;
      continue;
    }
    const uint32_t key_size = std::accumulate(shared.key_sizes.begin(), shared.key_sizes.end(),
                                              per_cpu ? layout.owner_size : 0);
    // Few keys are ever reached from more than one level, so twice the room does for all of them.
    const uint32_t copies = per_cpu ? cpus * std::min(plan.levels, 2U) : 1;
    const uint32_t entries = program.globals[shared.global].capacity * copies;
    shared.map = static_cast<uint32_t>(plan.maps.size());
    plan.maps.insert(plan.maps.end(), per_cpu ? plan.banks : 1,
                     {BpfMap::Kind::Hash, key_size, shared.cell_size, entries});
    max_cell_size = std::max(max_cell_size, shared.cell_size);
  }
  layout.zeros = control_size;
  plan.maps[wire::kControlMap] = {BpfMap::Kind::Array, 4, control_size + max_cell_size, 1};
  plan.maps[wire::kStopMap] = {BpfMap::Kind::Array, 4, 8, 1};
  move_deltas_to_scratch(layout, delta_size);
  const auto of_cpus = plan.is_stack_only ? BpfMap::Kind::ArrayOfCpus : BpfMap::Kind::PerCpuArray;
  plan.maps[wire::kScratchMap] = {of_cpus, 4, layout.record, plan.levels};
  if (facts.features.map_values && plan.levels == 1 && cpus <= kMaxCpusInPlainScratch) {
    const uint32_t size = cpus == 1 ? layout.record : cpus << kScratchShift;
    plan.maps[wire::kScratchMap] = {BpfMap::Kind::Array, 4, size, 1};
  }
  plan.maps[wire::kDeltaMap] = {of_cpus, 4, std::max(delta_size, 8U), plan.banks * plan.levels};
  plan.maps[wire::kSpillMap] = {BpfMap::Kind::Hash, sizeof(wire::SpillKey), 8, 1};
  // Each CPU has a ring for records, and may have one for programs' stacks.
  plan.maps[wire::kRecordMap] = {BpfMap::Kind::PerfBuffers, 4, 4, 2 * cpus};
}

// A table is found to hold too many entries only at the end. So none is for an array that the
// script has made small, or for a run that counts its errors.
void add_tables(Layout& layout, const ir::Program& program, const wire::Facts& facts) {
  if (!facts.features.map_values || program.limits.survives_errors()) return;
  uint64_t left = std::min(kMaxTables, facts.memory / kTablesShareOfMemory / kTableSize);
  for (wire::SharedGlobal& shared : layout.plan.globals) {
    const wire::Global& global = program.globals[shared.global];
    if (left == 0 || shared.sharing != Sharing::Thread || global.type != Type::Long ||
        shared.key_sizes != std::vector<uint32_t>{4} || layout.iterated.contains(shared.global) ||
        global.capacity < wire::Limits().map_entries) {
      continue;
    }
    left--;
    shared.offset = static_cast<uint32_t>(layout.plan.maps.size());
    layout.plan.maps.push_back({BpfMap::Kind::Array, 4, kTableSize, 1});
  }
}

void add_loop_maps(Layout& layout, const Handler& handler) {
  std::vector<BpfMap>& maps = layout.plan.maps;
  ir::for_each(handler.code.body, [&](const Node& node) {
    if (node.op != Op::Loop) return;
    layout.loop_maps.emplace(handler.index, maps.size());
    maps.push_back({BpfMap::Kind::Programs, 4, 4, 1});
  });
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

uint64_t max_bytes(const wire::Global& global, Sharing sharing, const wire::Limits& limits,
                   uint32_t cpus) {
  uint64_t entry = cell_size(global, sharing, limits);
  if (global.keys.empty()) return entry;
  for (const Type key : global.keys) entry += size_of(key, limits);
  return (entry + kHashEntryOverhead) * global.capacity * (accumulates(sharing) ? 2 * cpus : 1);
}

Layout lay_out(const std::vector<Handler>& handlers, const ir::Program& program,
               const std::vector<Share>& shares, const wire::Facts& facts,
               const std::set<uint32_t>& chained) {
  Layout layout;
  layout.plan.is_stack_only = is_stack_only(facts.features);
  for (const ir::Handler& handler : program.handlers) {
    if (wire::runs_between_hits(handler.site.trigger())) layout.plan.banks = 2;
  }
  // A handler is entered during another only from an interrupt, or from a kprobe in a helper.
  const bool may_nest = std::ranges::any_of(handlers, [&](const Handler& handler) {
    const wire::Site& site = program.handlers[handler.index].site;
    return site.as<wire::Tracepoint>() == nullptr || !site.never_in_interrupt();
  });
  for (const Handler& handler : handlers) {
    const wire::Trigger trigger = program.handlers[handler.index].site.trigger();
    if (trigger == wire::Trigger::Tracepoint && may_nest) layout.plan.levels = wire::kMaxLevels;
    // Since Linux 6.0, whose arm64 JIT has atomics, other programs can preempt that of a uprobe.
    if (program.handlers[handler.index].site.is_uprobe() && facts.features.atomic_bits) {
      layout.plan.levels = wire::kMaxLevels;
      layout.is_preempted = true;
    }
  }
  if (layout.is_preempted && !chained.empty()) {
    layout.level_holder = layout.record;
    layout.record += 8;
  }
  for (const ir::ForeachLoop& loop : program.foreach_loops) layout.iterated.insert(loop.global);
  const std::set<uint32_t> filled = filled_at_start(program);
  for (const Handler& handler : handlers) {
    const Capacities capacities(handler.code, program.limits.string_size);
    ir::for_each(handler.code.body, [&](const Node& node) {
      if (const auto global = global_of(node, program)) {
        const Sharing sharing = shares[*global].sharing;
        const bool fitted =
            accumulates(sharing) || (sharing == Sharing::Thread && !filled.contains(*global));
        note_use(layout, node, handler, capacities, program, sharing, fitted);
      }
      layout.stoppable |= !handler.split && (may_fail(node) || node.is(Intrinsic::Exit));
    });
  }
  add_short_keys(layout, program, facts);
  assign_maps(layout, program, facts);
  add_tables(layout, program, facts);
  for (const Handler& handler : handlers) {
    if (!facts.features.bounded_loops || chained.contains(handler.index))
      add_loop_maps(layout, handler);
  }
  if (std::ranges::any_of(program.handlers, &wire::Site::is_stub, &ir::Handler::site)) {
    layout.plan.stub_map = static_cast<uint32_t>(layout.plan.maps.size());
    layout.plan.maps.push_back(
        {BpfMap::Kind::Programs, 4, 4, static_cast<uint32_t>(program.handlers.size())});
  }
  return layout;
}

}  // namespace boardtap::compile::bpf
