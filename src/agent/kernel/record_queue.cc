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

// The items of a part, with no links and no unused places. None if the links are malformed.
std::optional<std::string> linked_items(std::string_view part) {
  std::string items;
  for (uint32_t end = header_of(part).size; end != sizeof(wire::RecordHeader);) {
    wire::ItemLink link;
    if (end < sizeof(wire::RecordHeader) + sizeof link) return std::nullopt;
    end -= sizeof link;
    std::memcpy(&link, part.data() + end, sizeof link);
    if (link.start > end || link.previous_end > link.start) return std::nullopt;
    items.insert(0, part.substr(link.start, end - link.start));
    end = link.previous_end;
  }
  return items;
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
  added_++;
  return true;
}

bool RecordQueue::add_fragment(uint32_t cpu, std::string_view bytes) {
  wire::FragmentHeader fragment;
  if (cpu >= partial_.size() || bytes.size() < sizeof fragment) return false;
  std::memcpy(&fragment, bytes.data(), sizeof fragment);
  auto& [items, part, is_broken] = partial_[cpu];
  // A program sends no more of a record once the buffer is full, or it has found nothing to do.
  if (fragment.offset == 0) part.clear();
  if (fragment.offset == 0 && fragment.part == 0) {
    items.clear();
    is_broken = false;
  }
  if (is_broken) return true;
  if (fragment.offset != part.size()) return false;
  part.append(bytes.substr(sizeof fragment, wire::kFragmentSize));
  if (part.size() < sizeof(wire::RecordHeader)) return false;
  wire::RecordHeader header = header_of(part);
  if (part.size() < header.size) return true;

  const std::optional<std::string> more = linked_items(part);
  if (!more || sizeof header + items.size() + more->size() > UINT16_MAX) return false;
  items += *more;
  if (header.gate == 0) return true;
  header.size = static_cast<uint16_t>(sizeof header + items.size());
  return add(cpu, std::string(reinterpret_cast<const char*>(&header), sizeof header) + items);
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
