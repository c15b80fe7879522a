#include "agent/vm/statistic.h"

#include <algorithm>

#include "agent/vm/arithmetic.h"

namespace boardtap::agent {

size_t buckets_before(const wire::Global& global, size_t histograms) {
  size_t count = 0;
  for (size_t i = 0; i < histograms; ++i) count += wire::bucket_count(global.histograms[i]);
  return count;
}

Statistic::Statistic(const wire::Global& global) : global_(global) {
  samples_.min = INT64_MAX;
  samples_.max = INT64_MIN;
  samples_.buckets.resize(buckets_before(global, global.histograms.size()));
  if (global.variance) variance_ = std::make_unique<Variance>();
}

void Statistic::add(int64_t sample) {
  add_totals(1, sample, sample, sample);
  if (variance_) variance_->add(sample);
  size_t first = 0;
  for (const wire::Histogram& histogram : global_.histograms) {
    int64_t& bucket = samples_.buckets[first + wire::bucket_of(histogram, sample)];
    bucket = agent::add(bucket, 1);
    first += wire::bucket_count(histogram);
  }
}

void Statistic::merge(const Samples& samples) {
  add_totals(samples.count, samples.sum, samples.min, samples.max);
  for (size_t i = 0; i < samples_.buckets.size(); ++i) {
    samples_.buckets[i] = agent::add(samples_.buckets[i], samples.buckets[i]);
  }
}

void Statistic::add_totals(int64_t count, int64_t sum, int64_t min, int64_t max) {
  // The count is a divisor, so it must not wrap around to 0.
  samples_.count += std::min(count, INT64_MAX - samples_.count);
  samples_.sum = agent::add(samples_.sum, sum);
  samples_.min = std::min(samples_.min, min);
  samples_.max = std::max(samples_.max, max);
}

std::optional<int64_t> Statistic::extract(wire::Extractor extractor) const {
  switch (extractor) {
    case wire::Extractor::Count:
      return samples_.count;
    case wire::Extractor::Sum:
      return samples_.sum;
    case wire::Extractor::Min:
      return samples_.min;
    case wire::Extractor::Max:
      return samples_.max;
    case wire::Extractor::Average:
      return samples_.sum / samples_.count;
    case wire::Extractor::Variance:
      return variance_->value(samples_.count);
  }
  return std::nullopt;
}

std::span<const int64_t> Statistic::buckets(size_t histogram) const {
  const auto count = static_cast<size_t>(wire::bucket_count(global_.histograms[histogram]));
  return std::span(samples_.buckets).subspan(buckets_before(global_, histogram), count);
}

}  // namespace boardtap::agent
