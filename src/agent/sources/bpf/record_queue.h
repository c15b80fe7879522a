// Holds the records of every CPU until they can be released in time order.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "wire/runtime/record.h"

namespace boardtap::agent {

struct Record {
  wire::RecordHeader header{};
  uint32_t cpu = 0;
  std::string_view items;
};

class RecordQueue {
 public:
  RecordQueue(uint32_t cpus, uint32_t levels)
      : per_cpu_(levels), levels_(size_t{cpus} * levels), partial_(cpus) {}

  // A level's records come in order, and may be followed by padding. False if it is malformed.
  bool add(uint32_t cpu, std::string_view bytes);
  // Likewise for a fragment of a record, as wire/runtime/record.h describes it.
  bool add_fragment(uint32_t cpu, std::string_view bytes);
  // Likewise for a record of wire::kSpillMap. Those come in any order.
  bool add_spilled(uint32_t cpu, std::string_view bytes);
  // Fragments have been lost here.
  void skip_to_next_record(uint32_t cpu) { partial_[cpu].is_broken = true; }
  uint64_t added() const { return added_; }  // Whole records.
  bool empty() const;
  uint64_t newest() const { return newest_; }  // The time of the record that was added last.
  // The time of the oldest record, or `limit` if that is earlier.
  uint64_t oldest(uint64_t limit) const;

  // Delivers, oldest first, each level's records up to the first that is not due.
  void release(const std::function<bool(const wire::RecordHeader&)>& due,
               const std::function<void(const Record&)>& deliver);

 private:
  // A record whose fragments are coming.
  struct Partial {
    std::string items;  // Of the parts that are whole.
    std::string part;
    bool is_broken = false;
  };

  // Of a whole record in `bytes`, or SIZE_MAX.
  size_t level_of(uint32_t cpu, std::string_view bytes) const;

  uint32_t per_cpu_;
  uint64_t newest_ = 0;
  uint64_t added_ = 0;
  std::vector<std::string> levels_;  // Spilled records have a second set, once there are any.
  std::vector<Partial> partial_;     // For each CPU.
};

}  // namespace boardtap::agent
