// What `<<<` gathers, and the extractors that read it.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>

#include "agent/vm/value.h"
#include "agent/vm/variance.h"
#include "wire/plan/bytecode.h"
#include "wire/plan/globals.h"

namespace boardtap::agent {

// The buckets of the global's first `histograms` histograms.
size_t buckets_before(const wire::Global& global, size_t histograms);

// At least one sample, from the first add() or merge() on.
class Statistic {
 public:
  explicit Statistic(const wire::Global& global);

  void add(int64_t sample);
  // `samples` are not empty and have the global's buckets, and the global has no variance.
  void merge(const Samples& samples);

  // Nothing for a variance that does not fit in 64 bits.
  std::optional<int64_t> extract(wire::Extractor extractor) const;
  std::span<const int64_t> buckets(size_t histogram) const;

 private:
  void add_totals(int64_t count, int64_t sum, int64_t min, int64_t max);

  const wire::Global& global_;
  Samples samples_;
  std::unique_ptr<Variance> variance_;
};

}  // namespace boardtap::agent
