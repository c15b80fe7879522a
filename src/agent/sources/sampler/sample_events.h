// The perf events that take a profile's samples: the PMU's or the timer's, and the scheduler's.
#pragma once

#include <cstdint>
#include <list>
#include <string>

#include "agent/kernel/cpu_events.h"
#include "wire/protocol/facts.h"
#include "wire/protocol/recording.h"
#include "wire/stored/samples.h"

namespace boardtap::agent::sampler {

// A sample holds, in turn: its weight, if has_weights(); then either the interrupted pc as a
// register, or the kernel's callers, a UserStack and on arm64 the link register. One that holds
// nothing says that its thread is about to be preempted.
class SampleEvents {
 public:
  explicit SampleEvents(const wire::SamplingPlan& plan) : plan_(plan) {}
  ~SampleEvents();

  // `target` is 0 for the whole board. With a `buffer_size` of 0 it chooses one.
  Status open(const wire::Facts& facts, uint32_t target, uint32_t buffer_size);
  void turn(bool on);

  // Puts back the rate limit that the kernel has lowered, though less and less often.
  void restore_rate_limit(int64_t now);

  PerfRings& rings() { return rings_; }
  wire::SamplingBegan::Pmu pmu() const { return pmu_; }
  uint64_t period() const { return period_; }  // 0 if the kernel adjusts it.
  // The time between samples, in nanoseconds. 0 if it depends on how often the event occurs.
  uint64_t interval() const;
  bool has_weights() const { return period_ == 0 || plan_.off_cpu; }
  // The weight of a sample that the scheduler took, as a thread left its CPU.
  static constexpr uint64_t kSwitchWeight = 1;

 private:
  Status choose(uint32_t cpus, perf_event_attr& attr);
  Status open_switches(perf_event_attr attr, uint32_t target);
  Status open_preemptions(uint32_t target);
  void write_rate_limit() const;

  const wire::SamplingPlan& plan_;
  PerfRings rings_;
  std::list<CpuEvents> switches_;
  wire::SamplingBegan::Pmu pmu_ = wire::SamplingBegan::Pmu::NotWanted;
  uint64_t period_ = 0;
  std::string rate_limit_;
  int64_t next_restore_ = 0;
  int restores_ = 0;
};

}  // namespace boardtap::agent::sampler
