// One perf event on each CPU, which stays there while CPUs go off line and come back.
//
// The kernel switches off a CPU's events for good when it goes off line, and opens none on it until
// it is back. A ring outlives its event, so a new event writes to the old ring, and readers of the
// ring notice nothing. Hotplug says when.
#pragma once

#include <linux/perf_event.h>

#include <cstddef>
#include <cstdint>
#include <functional>
#include <vector>

#include "base/file.h"
#include "base/result.h"

namespace boardtap::agent {

class Map;

inline constexpr int kEveryThread = -1;
inline constexpr int kEveryCpu = -1;

// Each of these leaves errno set when it fails.
Fd open_perf_event(perf_event_attr attr, int tid, int cpu);
// For an event that only has to exist: on any CPU that is on line.
Fd open_perf_event(const perf_event_attr& attr);

class CpuEvents {
 public:
  using SetUp = std::function<Status(int event, uint32_t cpu)>;

  CpuEvents() = default;
  CpuEvents(const CpuEvents&) = delete;
  CpuEvents& operator=(const CpuEvents&) = delete;
  ~CpuEvents();

  // `what` it records is for messages, such as "samples". With a `ring_size`, which is a power of
  // two, each CPU has a ring, on line or not. Leaves errno set when it fails.
  Status open(const char* what, const perf_event_attr& attr, uint32_t cpus, size_t ring_size = 0,
              int tid = kEveryThread);
  // Applies `set_up` to each event, now and whenever one is opened again.
  Status set_up_each(SetUp set_up);
  // Enters each event in a BPF map of perf buffers, at `first` plus its CPU.
  Status enter_in(const Map& map, uint32_t first);
  void turn(bool on);

  uint32_t cpus() const { return static_cast<uint32_t>(slots_.size()); }
  int event(uint32_t cpu) const { return slots_[cpu].event.get(); }  // -1 while it has none.
  // Null if the CPU has none. The records start one page after it.
  perf_event_mmap_page* ring(uint32_t cpu) const { return slots_[cpu].ring; }
  int ring_descriptor(uint32_t cpu) const { return slots_[cpu].ring_owner.get(); }
  // When a CPU's event was last opened again, or 0.
  uint64_t reopened_at() const { return reopened_at_; }

 private:
  friend class Hotplug;

  struct Slot {
    Fd event;
    Fd ring_owner;
    perf_event_mmap_page* ring = nullptr;
  };

  Status make_ring(uint32_t cpu);
  Status reopen(uint32_t cpu);
  Error cannot_open() const;

  const char* what_ = "";
  perf_event_attr attr_{};
  size_t mapped_size_ = 0;
  SetUp set_up_;
  std::vector<Slot> slots_;
  uint64_t reopened_at_ = 0;
};

}  // namespace boardtap::agent
