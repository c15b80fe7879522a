#include "agent/vm/histogram.h"

#include <algorithm>
#include <cstddef>
#include <string_view>

#include "agent/vm/arithmetic.h"

namespace boardtap::agent {
namespace {

constexpr int64_t kBarWidth = 50;
constexpr size_t kMargin = 2;  // Empty rows before the first sample and after the last.
constexpr std::string_view kHeading = "value";

struct Rows {
  size_t begin = 0;
  size_t end = 0;
};

Rows rows_to_draw(const wire::Histogram& histogram, std::span<const int64_t> buckets) {
  Rows used{0, buckets.size()};
  while (used.begin < used.end && buckets[used.begin] <= 0) ++used.begin;
  while (used.begin < used.end && buckets[used.end - 1] <= 0) --used.end;
  if (used.begin == used.end) return used;

  // The margin does not reach into the rows for out-of-range values, or from 0 into negative ones.
  Rows room{0, buckets.size()};
  if (histogram.linear) {
    room = {1, buckets.size() - 1};
  } else if (used.begin >= wire::kLogZeroBucket) {
    room.begin = wire::kLogZeroBucket;
  }
  for (size_t i = 0; i < kMargin; ++i) {
    if (used.begin > room.begin) --used.begin;
    if (used.end < room.end) ++used.end;
  }
  return used;
}

std::string label(const wire::Histogram& histogram, size_t row) {
  if (!histogram.linear) {
    constexpr size_t kZero = wire::kLogZeroBucket;
    if (row == kZero) return "0";
    if (row > kZero) return std::to_string(uint64_t{1} << (row - kZero - 1));
    return "-" + std::to_string(uint64_t{1} << (kZero - row - 1));
  }
  const auto start_of = [&](size_t inner) {
    const auto steps = static_cast<int64_t>(inner - 1);
    return std::to_string(add(histogram.low, multiply(steps, histogram.step)));
  };
  if (row == 0) return "<" + start_of(1);
  if (row + 1 == wire::bucket_count(histogram)) return ">" + start_of(row - 1);
  return start_of(row);
}

std::string right_aligned(std::string_view field, size_t width) {
  return std::string(width - std::min(width, field.size()), ' ').append(field);
}

}  // namespace

std::string draw_histogram(const wire::Histogram& histogram, std::span<const int64_t> buckets,
                           int32_t elision) {
  const Rows rows = rows_to_draw(histogram, buckets);
  const size_t kept = elision < 0 ? buckets.size() : static_cast<size_t>(elision);
  int64_t tallest = 1;
  size_t label_width = kHeading.size();
  for (size_t row = rows.begin; row < rows.end; ++row) {
    tallest = std::max(tallest, buckets[row]);
    label_width = std::max(label_width, label(histogram, row).size());
  }
  const size_t count_width = std::to_string(tallest).size();
  const int64_t samples_per_mark = (tallest - 1) / kBarWidth + 1;

  std::string text = right_aligned(kHeading, label_width);
  text.append(" |").append(kBarWidth, '-').append(" count\n");
  const auto add_rows = [&](size_t begin, size_t end) {
    for (size_t row = begin; row < end; ++row) {
      const int64_t marks = std::max<int64_t>(buckets[row], 0) / samples_per_mark;
      text += right_aligned(label(histogram, row), label_width);
      text.append(" |").append(marks, '@').append(kBarWidth - marks + 1, ' ');
      text.append(right_aligned(std::to_string(buckets[row]), count_width)) += '\n';
    }
  };
  for (size_t row = rows.begin; row < rows.end;) {
    size_t end = row;
    while (end < rows.end && buckets[end] == 0) ++end;
    if (end - row > 2 * kept) {
      add_rows(row, row + kept);
      if (kept > 0) text.append(label_width + 1, ' ').append("~\n");
      add_rows(end - kept, end);
    } else {
      end = std::max(end, row + 1);
      add_rows(row, end);
    }
    row = end;
  }
  return text + '\n';
}

}  // namespace boardtap::agent
