// One perf event on each CPU, which stays there while CPUs go off line and come back.
//
// The kernel switches off a CPU's events for good when it goes off line, and opens none on it until
// it is back. A ring outlives its event, so a new event writes to the old ring, and readers of the
// ring notice nothing. Hotplug says when.
#pragma once

#include <linux/perf_event.h>

#include <cstddef>
#include <cstdint>
#include <deque>
#include <functional>
#include <list>
#include <vector>

#include "base/file.h"
#include "base/result.h"
#include "linux/perf_open.h"
#include "linux/perf_ring.h"

namespace boardtap::agent {

class Map;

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
              int tid = linux::kEveryThread);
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

// CpuEvents, with a reader for the ring of each CPU.
class PerfRings : public std::deque<linux::PerfRing> {
 public:
  // One for each CPU, as CpuEvents::open() makes them.
  Status open(const char* what, perf_event_attr attr, uint32_t cpus, size_t size);
  // Has another event write to them while `kept` lives: that of the process `target`, its threads
  // and later children, or with 0 of all. A tracepoint may have a `filter`.
  Status share(const char* what, perf_event_attr attr, uint32_t target, std::list<CpuEvents>& kept,
               const std::string& filter = "", bool needs_filter = true) const;
  CpuEvents& events() { return events_; }
  void add_descriptors(std::vector<int>& descriptors) const {
    for (const linux::PerfRing& ring : *this) descriptors.push_back(ring.descriptor());
  }
  // The one whose front() is the earliest. Null if none is as early as `until`.
  linux::PerfRing* oldest(uint64_t until) { return linux::oldest_ring(*this, until); }

 private:
  CpuEvents events_;
};

}  // namespace boardtap::agent
