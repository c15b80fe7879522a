#include "agent/kernel/record_queue.h"

#include <algorithm>
#include <cstring>
#include <optional>

namespace boardtap::agent {
namespace {

wire::RecordHeader header_of(std::string_view bytes) {
  wire::RecordHeader header;
  std::memcpy(&header, bytes.data(), sizeof header);
  return header;
}

}  // namespace

bool RecordQueue::add(uint32_t cpu, std::string_view bytes) {
  if (cpu >= lanes_.size() || bytes.size() < sizeof(wire::RecordHeader)) return false;
  const size_t size = header_of(bytes).size;
  if (size < sizeof(wire::RecordHeader) || size > bytes.size()) return false;
  lanes_[cpu].append(bytes.substr(0, size));
  return true;
}

bool RecordQueue::empty() const {
  return std::all_of(lanes_.begin(), lanes_.end(),
                     [](const std::string& lane) { return lane.empty(); });
}

void RecordQueue::release(const std::function<bool(const wire::RecordHeader&)>& due,
                          const std::function<void(const Record&)>& deliver) {
  std::vector<std::string_view> waiting(lanes_.begin(), lanes_.end());
  while (true) {
    std::optional<Record> oldest;
    for (uint32_t cpu = 0; cpu < waiting.size(); cpu++) {
      if (waiting[cpu].empty()) continue;
      const wire::RecordHeader header = header_of(waiting[cpu]);
      if (due(header) && (!oldest || header.time < oldest->header.time)) {
        oldest = {header, cpu, waiting[cpu].substr(sizeof header, header.size - sizeof header)};
      }
    }
    if (!oldest) break;
    waiting[oldest->cpu].remove_prefix(oldest->header.size);
    deliver(*oldest);
  }
  for (size_t cpu = 0; cpu < lanes_.size(); cpu++) {
    lanes_[cpu].erase(0, lanes_[cpu].size() - waiting[cpu].size());
  }
}

}  // namespace boardtap::agent
