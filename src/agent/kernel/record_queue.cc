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

// The record with no links and no unused places. None if the links are malformed.
std::optional<std::string> compacted(std::string_view linked) {
  wire::RecordHeader header = header_of(linked);
  std::string bytes;
  for (uint32_t end = header.size; end != sizeof header;) {
    wire::ItemLink link;
    if (end < sizeof header + sizeof link) return std::nullopt;
    end -= sizeof link;
    std::memcpy(&link, linked.data() + end, sizeof link);
    if (link.start > end || link.previous_end > link.start) return std::nullopt;
    bytes.insert(0, linked.substr(link.start, end - link.start));
    end = link.previous_end;
  }
  header.size = static_cast<uint16_t>(sizeof header + bytes.size());
  return bytes.insert(0, reinterpret_cast<const char*>(&header), sizeof header);
}

}  // namespace

bool RecordQueue::add(uint32_t cpu, std::string_view bytes) {
  if (bytes.size() < sizeof(wire::RecordHeader)) return false;
  const wire::RecordHeader header = header_of(bytes);
  const size_t lane = size_t{cpu} * per_cpu_ + header.lane;
  if (header.lane >= per_cpu_ || lane >= lanes_.size()) return false;
  if (header.size < sizeof header || header.size > bytes.size()) return false;
  lanes_[lane].append(bytes.substr(0, header.size));
  newest_ = header.time;
  return true;
}

bool RecordQueue::add_fragment(uint32_t cpu, std::string_view bytes) {
  uint64_t offset = 0;
  if (cpu >= partial_.size() || bytes.size() < sizeof offset) return false;
  std::memcpy(&offset, bytes.data(), sizeof offset);
  std::string& partial = partial_[cpu];
  // A program that finds the buffer full counts its record as dropped, and sends no more of it.
  if (offset == 0) partial.clear();
  if (offset != partial.size()) return false;
  partial.append(bytes.substr(sizeof offset, wire::kFragmentSize));
  if (partial.size() < sizeof(wire::RecordHeader)) return false;
  if (partial.size() < header_of(partial).size) return true;
  const std::optional<std::string> record = compacted(partial);
  return record && add(cpu, *record);
}

bool RecordQueue::empty() const {
  return std::all_of(lanes_.begin(), lanes_.end(),
                     [](const std::string& lane) { return lane.empty(); });
}

uint64_t RecordQueue::oldest(uint64_t limit) const {
  for (const std::string& lane : lanes_) {
    if (!lane.empty()) limit = std::min(limit, header_of(lane).time);
  }
  return limit;
}

void RecordQueue::release(const std::function<bool(const wire::RecordHeader&)>& due,
                          const std::function<void(const Record&)>& deliver) {
  std::vector<std::string_view> waiting(lanes_.begin(), lanes_.end());
  while (true) {
    std::optional<Record> next;
    for (uint32_t lane = 0; lane < waiting.size(); lane++) {
      if (waiting[lane].empty()) continue;
      const wire::RecordHeader header = header_of(waiting[lane]);
      if (due(header) && (!next || header.time < next->header.time)) {
        next = {header, lane / per_cpu_,
                waiting[lane].substr(sizeof header, header.size - sizeof header)};
      }
    }
    if (!next) break;
    waiting[size_t{next->cpu} * per_cpu_ + next->header.lane].remove_prefix(next->header.size);
    deliver(*next);
  }
  for (size_t lane = 0; lane < lanes_.size(); lane++) {
    lanes_[lane].erase(0, lanes_[lane].size() - waiting[lane].size());
  }
}

}  // namespace boardtap::agent
