// Has perf's CPU clock sample every CPU, for timer.profile.
#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <list>
#include <string_view>
#include <vector>

#include "agent/kernel/cpu_events.h"
#include "agent/sources/ftrace/trace_events.h"
#include "agent/vm/environment.h"
#include "base/result.h"

namespace boardtap::agent::ftrace {

// What the clock interrupted, as the VM reads it.
struct Sample final : Event {
  // The kernel's word for an id that a thread has given up, as it does just before it ends.
  static constexpr int32_t kGone = -1;

  Value context(wire::Intrinsic which) override;
  bool captured(uint32_t slot, int64_t key, Value& value, HandlerError& error) override;

  const Probe* probe = nullptr;
  uint32_t cpu = 0;
  uint64_t time = 0;
  int32_t pid = 0;
  int32_t tid = 0;
  std::string_view name;          // Not perf's to give.
  std::vector<int64_t> values;    // For each of the probe's fetches.
  bool gave_gone_thread = false;  // Whether a handler has asked for what kGone stands in for.
};

// The samples of one probe on one CPU, in time order.
class SampleStream {
 public:
  SampleStream(const Probe& probe, const CpuEvents& clocks, linux::PerfRing& ring);
  SampleStream(const SampleStream&) = delete;
  SampleStream& operator=(const SampleStream&) = delete;

  // Null if there is none now.
  Sample* front() { return has_front_ ? &front_ : nullptr; }
  // Drops front(), if there is one, and looks for the next.
  Status advance();

  // Once recording is off: how many before front() the buffer had no room for.
  Result<uint64_t> count_lost();
  bool was_throttled() const { return was_throttled_; }

 private:
  void decode(uint16_t flags, std::string_view body);

  const CpuEvents& clocks_;
  linux::PerfRing& ring_;
  Sample front_;
  bool has_front_ = false;
  bool was_full_ = false;
  bool was_throttled_ = false;
  uint64_t lost_ = 0;
};

class ProfileClock {
 public:
  // `probe` must outlive it. Nothing is sampled until record(true).
  Status attach(const Probe& probe, uint32_t cpus, uint64_t buffer_size);
  void record(bool on);

  const std::list<PerfRings>& rings() const { return clocks_; }
  Status refill();
  // The stream whose front() is the earliest. Null if none has one.
  SampleStream* oldest();

  // Once recording is off.
  Status report_losses(Run& run);

 private:
  std::list<PerfRings> clocks_;  // For each probe.
  std::deque<SampleStream> streams_;
  size_t size_ = 0;
};

}  // namespace boardtap::agent::ftrace
