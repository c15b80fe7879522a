// A perf event of one CPU, and the ring that its records are read from, in place.
#pragma once

#include <linux/perf_event.h>

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <deque>
#include <list>
#include <string>
#include <string_view>
#include <vector>

#include "agent/kernel/cpu_events.h"
#include "base/result.h"

namespace boardtap::agent::process {

// An address of the board's. The agent has its kernel's word size.
using Word = unsigned long;

// Switched off. Every record will have its thread and its time, on CLOCK_MONOTONIC.
perf_event_attr timed_event(uint32_t type, uint64_t config);

// Takes the fields of a record in turn. Past its end they are zeros.
class Fields {
 public:
  explicit Fields(std::string_view bytes) : rest_(bytes) {}

  template <class Number = uint64_t>
  [[gnu::always_inline]] Number next() {
    Number number = 0;
    if (rest_.size() < sizeof number) return 0;
    // Records are aligned to 8 bytes, and their fields to their size.
    std::memcpy(&number, __builtin_assume_aligned(rest_.data(), sizeof number), sizeof number);
    rest_.remove_prefix(sizeof number);
    return number;
  }
  std::string_view bytes(size_t size) {
    const std::string_view taken(rest_.data(), size < rest_.size() ? size : rest_.size());
    rest_.remove_prefix(taken.size());
    return taken;
  }
  std::string text() const { return std::string(rest_.substr(0, rest_.find('\0'))); }

 private:
  std::string_view rest_;
};

struct PerfRecord {
  uint32_t type = 0;
  uint16_t flags = 0;
  uint32_t pid = 0;  // Of the thread that was running.
  uint32_t tid = 0;
  uint64_t time = UINT64_MAX;
  std::string_view body;  // Without those three.
};

class PerfRing {
 public:
  PerfRing(const CpuEvents& events, uint32_t cpu, size_t size);
  PerfRing(const PerfRing&) = delete;
  PerfRing& operator=(const PerfRing&) = delete;

  int descriptor() const { return descriptor_; }
  uint32_t cpu() const { return cpu_; }

  // Its time is UINT64_MAX if there is none now. It is good until pop().
  const PerfRecord& front() {
    if (front_size_ == 0) read_front();
    return front_;
  }
  void pop();
  // Whether it has no room for a record so large, which the kernel would then have dropped.
  bool is_full(size_t record_size) const;

 private:
  Word head() const;
  void read_front();

  int descriptor_;
  uint32_t cpu_;
  perf_event_mmap_page* page_;
  const char* data_;
  size_t size_;
  Word tail_ = 0;
  PerfRecord front_;
  size_t front_size_ = 0;
  std::string joined_;  // A record that wraps around.
};

class PerfRings : public std::deque<PerfRing> {
 public:
  // One for each CPU, as CpuEvents::open() makes them.
  Status open(const char* what, perf_event_attr attr, uint32_t cpus, size_t size);
  // Has another event write to them while `kept` lives: that of the process `target`, its threads
  // and later children, or with 0 of all. A tracepoint may have a `filter`.
  Status share(const char* what, perf_event_attr attr, uint32_t target, std::list<CpuEvents>& kept,
               const std::string& filter = "", bool needs_filter = true) const;
  CpuEvents& events() { return events_; }
  // The one whose front() is the earliest. Null if none is as early as `until`.
  PerfRing* oldest(uint64_t until);

 private:
  CpuEvents events_;
};

}  // namespace boardtap::agent::process
