// The per-CPU rings through which BPF programs send records.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <string_view>
#include <vector>

#include "agent/kernel/bpf.h"
#include "agent/kernel/cpu_events.h"
#include "base/result.h"

namespace boardtap::agent {

class PerfBuffers {
 public:
  // Gives each CPU a ring of at least `bytes`, and enters it in `map`.
  Status open(const Map& map, uint32_t cpus, size_t bytes);

  size_t size() const { return size_; }
  PerfRings& rings() { return rings_; }

  // Takes records from before a ring's mark() until they come to `bytes`. True if some are left.
  // An empty one stands for records that were lost.
  bool drain(size_t index, size_t bytes, const std::function<void(std::string_view record)>& take);

 private:
  PerfRings rings_;
  std::vector<size_t> resident_;  // For each ring, the bytes read since its pages were unmapped.
  size_t size_ = 0;
};

}  // namespace boardtap::agent
