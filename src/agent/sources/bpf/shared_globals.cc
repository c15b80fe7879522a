#include "agent/sources/bpf/shared_globals.h"

#include <algorithm>
#include <string_view>
#include <utility>

#include "agent/vm/errors.h"
#include "agent/vm/text.h"
#include "linux/event_format.h"
#include "wire/runtime/call_text.h"
#include "wire/runtime/cells.h"

namespace boardtap::agent {
namespace {

using wire::SharedGlobal;
using wire::Sharing;
using wire::Type;

int64_t number_at(std::string_view bytes, size_t at) { return linux::number_at(bytes, at, 8); }

Value decode(Type type, std::string_view bytes) {
  if (type != Type::String) return {number_at(bytes, 0)};
  return {0, std::string(bytes.substr(0, bytes.find('\0')))};
}

std::string encode(Type type, const Value& value, size_t size) {
  std::string bytes = type == Type::String
                          ? value.text.substr(0, size - 1)
                          : std::string(reinterpret_cast<const char*>(&value.number), 8);
  bytes.resize(size);
  return bytes;
}

uint32_t key_start(const SharedGlobal& shared, const wire::KernelPlan& kernel) {
  return accumulates(shared.sharing) && planned_cpus(kernel) * kernel.levels > 1 ? wire::kOwnerSize
                                                                                 : 0;
}

bool fits_map(const SharedGlobal& shared, const wire::KernelPlan& kernel) {
  const bool per_cpu = accumulates(shared.sharing);
  if (shared.key_sizes.empty()) {
    const uint32_t room =
        per_cpu ? cpu_share(kernel, kernel.delta_map) : kernel.maps[wire::kControlMap].value_size;
    return uint64_t{shared.offset} + shared.cell_size <= room;
  }
  if (shared.offset >= kernel.maps.size() || (shared.offset != 0 && shared.key_sizes.size() != 1)) {
    return false;
  }
  uint64_t key_size = key_start(shared, kernel);
  for (const uint32_t size : shared.key_sizes) {
    if (size < 4) return false;
    key_size += size;
  }
  for (uint64_t bank = 0; bank < (per_cpu ? kernel.banks : 1); bank++) {
    if (shared.map + bank >= kernel.maps.size()) return false;
    const wire::BpfMap& map = kernel.maps[static_cast<size_t>(shared.map + bank)];
    if (map.key_size != key_size || map.value_size != shared.cell_size) return false;
  }
  return true;
}

}  // namespace

bool SharedGlobals::fits(const wire::Plan& plan, uint32_t cpus) {
  const wire::KernelPlan& kernel = plan.kernel;
  if (kernel.maps.size() < wire::kFixedMaps || kernel.banks < 1 || kernel.banks > 2) return false;
  if (kernel.levels < 1 || kernel.levels > wire::kMaxLevels) return false;
  if (planned_cpus(kernel) < cpus || kernel.delta_map >= wire::kFixedMaps) return false;
  if (cpu_share(kernel, kernel.delta_map) == 0) return false;
  return std::ranges::all_of(kernel.globals, [&](const SharedGlobal& shared) {
    const uint32_t least = shared.sharing == Sharing::Stat     ? wire::kCellBuckets
                           : shared.sharing == Sharing::Latest ? wire::kCellLatest + 8
                                                               : wire::kCellValue + 8;
    return shared.global < plan.globals.size() && shared.handler < plan.handlers.size() &&
           shared.key_sizes.size() == plan.globals[shared.global].keys.size() &&
           shared.cell_size >= least && fits_map(shared, kernel);
  });
}

Status SharedGlobals::upload(std::string& control) const {
  Status status = ok();
  for (const SharedGlobal& shared : plan_.kernel.globals) {
    if (accumulates(shared.sharing)) continue;
    const wire::Global& global = plan_.globals[shared.global];
    Value order;
    vm_.for_each(shared.global, [&](const Key& key, const Value& value) {
      const std::string cell = encode(Type::Long, order, wire::kCellValue) +
                               encode(global.type, value, shared.cell_size - wire::kCellValue);
      order.number++;
      std::string key_bytes;
      for (size_t i = 0; i < key.size(); i++) {
        key_bytes += encode(global.keys[i], key[i], shared.key_sizes[i]);
      }
      if (key.empty()) {
        control.replace(shared.offset, cell.size(), cell);
      } else if (status) {
        status = maps_[shared.map].set(key_bytes, cell);
      }
    });
  }
  return status;
}

Status SharedGlobals::take_entries(const SharedGlobal& shared, uint32_t bank,
                                   std::vector<Entry>& entries) const {
  const wire::Global& global = plan_.globals[shared.global];
  return maps_[shared.map + bank].take_all([&](const std::string& key, std::string cell) {
    Entry& entry = entries.emplace_back(Entry{{}, std::move(cell)});
    size_t at = key_start(shared, plan_.kernel);
    for (size_t i = 0; i < global.keys.size(); i++) {
      const std::string part = key.substr(at, shared.key_sizes[i]);
      Value& value = entry.key.emplace_back(decode(global.keys[i], part));
      if (i < 32 && (global.call_name_keys >> i & 1) != 0) {
        value.text = wire::call_name(plan_.calls, number_at(part, 0));
        cut(value.text, plan_.limits.string_size - 1);
      }
      at += shared.key_sizes[i];
    }
  });
}

Status SharedGlobals::fold(uint32_t bank) const {
  const Map& deltas = maps_[plan_.kernel.delta_map];
  const size_t stride = cpu_share(plan_.kernel, plan_.kernel.delta_map);
  std::string scalars;
  for (uint32_t level = 0; level < plan_.kernel.levels; level++) {
    const uint32_t index = bank * plan_.kernel.levels + level;
    const Result<std::string> values = deltas.get(index);
    BOARDTAP_TRY(values);
    // With one bank, this is the only fold.
    if (plan_.kernel.banks > 1) BOARDTAP_TRY(deltas.set(index, std::string(values->size(), '\0')));
    scalars += *values;
  }
  const std::vector<SharedGlobal>& all = plan_.kernel.globals;
  std::vector<Entry> cells;
  for (size_t i = 0; i < all.size(); i++) {
    const SharedGlobal& shared = all[i];
    if (!accumulates(shared.sharing)) continue;
    if (!shared.key_sizes.empty()) BOARDTAP_TRY(take_entries(shared, bank, cells));
    // The next may be the same array's map for short keys.
    if (i + 1 < all.size() && all[i + 1].global == shared.global) continue;
    for (size_t cpu = 0; shared.key_sizes.empty() && cpu + stride <= scalars.size();
         cpu += stride) {
      std::string cell = scalars.substr(cpu + shared.offset, shared.cell_size);
      // The sum, the count or the time of writing: 0 means that there is nothing to add.
      if (number_at(cell, wire::kCellValue) != 0) cells.push_back({{}, std::move(cell)});
    }
    apply(shared, std::exchange(cells, {}));
  }
  return ok();
}

Status SharedGlobals::fetch_thread_arrays() const {
  for (const SharedGlobal& shared : plan_.kernel.globals) {
    if (shared.sharing != Sharing::Thread || shared.key_sizes.empty()) continue;
    std::vector<Entry> entries;
    BOARDTAP_TRY(take_entries(shared, 0, entries));
    if (shared.offset != 0) {
      const Result<std::string> table = maps_[shared.offset].get(0);
      BOARDTAP_TRY(table);
      for (size_t at = 0; at + wire::kTableCellSize <= table->size(); at += wire::kTableCellSize) {
        if ((*table)[at + wire::kCellCreated] == 0) continue;
        entries.push_back({{{static_cast<int64_t>(at / wire::kTableCellSize)}},
                           table->substr(at, wire::kTableCellSize)});
      }
    }
    vm_.clear(shared.global);
    apply(shared, std::move(entries));
  }
  return ok();
}

void SharedGlobals::apply(const SharedGlobal& shared, std::vector<Entry> entries) const {
  const auto in_order_of = [&](uint32_t time) {
    std::sort(entries.begin(), entries.end(), [&](const Entry& a, const Entry& b) {
      return number_at(a.cell, time) < number_at(b.cell, time);
    });
  };
  in_order_of(wire::kCellCreated);
  for (const Entry& entry : entries) {
    if (apply(shared, entry)) continue;
    const HandlerError full = array_full(plan_.globals[shared.global], shared.place);
    if (plan_.limits.survives_errors()) {
      // An entry stands for any number of hits, whose handlers have already gone on.
      return run_.lost(full.message + ", and hits were lost uncounted",
                       "without --engine kernel, each lost hit is counted");
    }
    return run_.handler_failed(plan_.handlers[shared.handler], full);
  }
  if (shared.sharing != Sharing::Latest) return;
  // Now that the entries stand in the order of their making, the newest value of each must win.
  in_order_of(wire::kCellWritten);
  for (const Entry& entry : entries) (void)apply(shared, entry);
}

Status SharedGlobals::apply(const SharedGlobal& shared, const Entry& entry) const {
  const std::string_view cell = entry.cell;
  if (shared.sharing == Sharing::Sum) {
    return vm_.increase(shared.global, entry.key, number_at(cell, wire::kCellValue));
  }
  if (shared.sharing != Sharing::Stat) {
    const uint32_t at = shared.sharing == Sharing::Latest ? wire::kCellLatest : wire::kCellValue;
    return vm_.store(shared.global, entry.key,
                     decode(plan_.globals[shared.global].type, cell.substr(at)));
  }
  Samples samples{number_at(cell, wire::kCellCount), number_at(cell, wire::kCellSum),
                  number_at(cell, wire::kCellMin), number_at(cell, wire::kCellMax)};
  for (size_t at = wire::kCellBuckets; at + 8 <= cell.size(); at += 8) {
    samples.buckets.push_back(number_at(cell, at));
  }
  return vm_.merge(shared.global, entry.key, samples);
}

}  // namespace boardtap::agent
