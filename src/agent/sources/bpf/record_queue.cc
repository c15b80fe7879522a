#include "agent/sources/bpf/record_queue.h"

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

size_t RecordQueue::level_of(uint32_t cpu, std::string_view bytes) const {
  if (bytes.size() < sizeof(wire::RecordHeader)) return SIZE_MAX;
  const wire::RecordHeader header = header_of(bytes);
  if (header.level >= per_cpu_ || cpu >= partial_.size()) return SIZE_MAX;
  if (header.size < sizeof header || header.size > bytes.size()) return SIZE_MAX;
  return size_t{cpu} * per_cpu_ + header.level;
}

bool RecordQueue::add(uint32_t cpu, std::string_view bytes) {
  const size_t level = level_of(cpu, bytes);
  if (level == SIZE_MAX) return false;
  const wire::RecordHeader header = header_of(bytes);
  levels_[level].append(bytes.substr(0, header.size));
  newest_ = header.time;
  added_++;
  return true;
}

bool RecordQueue::add_spilled(uint32_t cpu, std::string_view bytes) {
  const size_t level = level_of(cpu, bytes);
  if (level == SIZE_MAX) return false;
  const size_t first = partial_.size() * per_cpu_;
  levels_.resize(2 * first);
  std::string& records = levels_[first + level];
  const wire::RecordHeader header = header_of(bytes);
  std::string_view later = records;
  while (!later.empty() && header_of(later).time <= header.time) {
    later.remove_prefix(header_of(later).size);
  }
  records.insert(records.size() - later.size(), bytes.substr(0, header.size));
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
  return std::ranges::all_of(levels_, [](const std::string& level) { return level.empty(); });
}

uint64_t RecordQueue::oldest(uint64_t limit) const {
  for (const std::string& level : levels_) {
    if (!level.empty()) limit = std::min(limit, header_of(level).time);
  }
  return limit;
}

void RecordQueue::release(const std::function<bool(const wire::RecordHeader&)>& due,
                          const std::function<void(const Record&)>& deliver) {
  std::vector<std::string_view> waiting(levels_.begin(), levels_.end());
  while (true) {
    std::optional<Record> next;
    uint32_t from = 0;
    for (uint32_t level = 0; level < waiting.size(); level++) {
      if (waiting[level].empty()) continue;
      const wire::RecordHeader header = header_of(waiting[level]);
      if (due(header) && (!next || header.time < next->header.time)) {
        from = level;
        next = {header, 0, waiting[level].substr(sizeof header, header.size - sizeof header)};
      }
    }
    if (!next) break;
    next->cpu = from / per_cpu_;
    if (next->cpu >= partial_.size()) next->cpu -= static_cast<uint32_t>(partial_.size());
    waiting[from].remove_prefix(next->header.size);
    deliver(*next);
  }
  for (size_t level = 0; level < levels_.size(); level++) {
    levels_[level].erase(0, levels_[level].size() - waiting[level].size());
  }
}

}  // namespace boardtap::agent
