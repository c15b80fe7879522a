#include "report/export/renames.h"

#include <algorithm>
#include <iterator>

namespace boardtap::report {

void Renames::add(const Thread& change) {
  if (change.change == Thread::Change::Renamed) threads_[{change.name, change.time}] = change.tid;
}

uint32_t Renames::thread_named(std::string_view name, uint64_t time, uint32_t running) const {
  uint64_t nearest = 100'000'000;
  const auto consider = [&](const auto& entry) {
    const auto& [its_name, its_time] = entry.first;
    const uint64_t distance = std::max(time, its_time) - std::min(time, its_time);
    if (its_name != name || distance > nearest) return;
    nearest = distance;
    running = entry.second;
  };
  const auto after = threads_.lower_bound({std::string(name), time});
  if (after != threads_.begin()) consider(*std::prev(after));
  if (after != threads_.end()) consider(*after);
  return running;
}

}  // namespace boardtap::report
