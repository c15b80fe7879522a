// The description of a script's global variables, and the histogram layout that BPF and VM share.
#pragma once

#include <bit>
#include <cstdint>
#include <string>
#include <vector>

namespace boardtap::wire {

enum class Type : uint8_t { Void, Long, String, Stat };

struct Histogram {
  bool linear = false;  // Otherwise logarithmic, and the rest is unused.
  int64_t low = 0;
  int64_t high = 0;
  int64_t step = 1;
  bool operator==(const Histogram&) const = default;
};

inline constexpr uint32_t kLogBuckets = 128;
inline constexpr uint32_t kLogZeroBucket = 64;
inline constexpr uint32_t kMaxLinearBuckets = 1024;

// A linear histogram has a bucket for what is below `low`, one for each step from `low` to `high`
// inclusive, and one for what is above. It needs step > 0 and high >= low.
constexpr uint64_t bucket_count(const Histogram& histogram) {
  if (!histogram.linear) return kLogBuckets;
  const uint64_t span =
      static_cast<uint64_t>(histogram.high) - static_cast<uint64_t>(histogram.low);
  const uint64_t steps = span / static_cast<uint64_t>(histogram.step);
  return steps > UINT32_MAX ? UINT32_MAX : steps + 3;
}

constexpr uint32_t bucket_of(const Histogram& histogram, int64_t value) {
  const auto bits = static_cast<uint64_t>(value);
  if (!histogram.linear) {
    const auto width = static_cast<uint32_t>(std::bit_width(value < 0 ? 0 - bits : bits));
    return value < 0 ? kLogZeroBucket - width : kLogZeroBucket + width;
  }
  if (value < histogram.low) return 0;
  const uint64_t steps =
      (bits - static_cast<uint64_t>(histogram.low)) / static_cast<uint64_t>(histogram.step);
  const uint64_t above = bucket_count(histogram) - 1;
  return static_cast<uint32_t>(steps >= above ? above : steps + 1);
}

// Of a number that kernel handlers sample, in place of `if (x > most) most = x`.
enum class Extreme : uint8_t { None, Maximum, Minimum };

struct Global {
  std::string name;
  Type type = Type::Long;
  std::vector<Type> keys;  // Empty for a scalar.
  uint32_t capacity = 1;   // The most entries that an array holds.
  bool wraps = false;      // A full array drops its oldest entry.
  // @unlocked, by which the library promises that no two handlers use one entry at once.
  bool is_unlocked = false;
  int64_t initial_number = 0;
  std::string initial_text;
  std::vector<Histogram> histograms;  // Each different one that the script takes of a statistic.
  bool variance = false;              // The script takes its @variance.
  // The compiler adds globals of its own, among them the arrays that hold the values of @entry().
  enum class Origin : uint8_t { Script, Compiler, Entry };
  Origin origin = Origin::Script;
  Extreme extreme = Extreme::None;
  uint32_t call_name_keys = 0;  // A bit for each key that the kernel has as a system call's number.
};

}  // namespace boardtap::wire
