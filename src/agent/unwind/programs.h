// What a script can ask of the board's programs: where an address is, and the stack at a hit.
//
// perf copies the stack into a ring of its own, just after the hit's record is stamped. So a hit's
// stack is the first in its CPU's ring that is no older than the hit.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "agent/host/host.h"
#include "agent/kernel/bpf.h"
#include "agent/process/tracker.h"
#include "agent/unwind/unwinder.h"
#include "agent/vm/value.h"
#include "wire/plan/plan.h"

namespace boardtap::agent::unwind {

class Programs {
 public:
  explicit Programs(Host& host) : host_(host) {}

  // Before the probes are attached. It does nothing for a plan that asks nothing.
  Status start(const wire::Plan& plan, uint32_t target);
  // For BPF: enters the rings in the second half of the map of records.
  Status serve_map(const Map& records, uint32_t half);
  // For ftrace: copies the stack at each hit of the event that passes `filter`, while `kept` lives.
  // With a `target`, only in that process and its children.
  Status serve_event(uint32_t id, const std::string& filter, uint32_t target,
                     std::list<CpuEvents>& kept) const;

  void add_descriptors(std::vector<int>& descriptors) const;
  // Call it after each delivery of hits, with the time before that began.
  void settle(uint64_t delivered);

  struct Place {
    const process::File* file = nullptr;
    uint64_t address = 0;  // The link address, if the file has `elf`.
    bool operator==(const Place&) const = default;
  };
  // It has no file if the process had no code there at that time. Any of its threads will do.
  Place locate(uint32_t pid, uint64_t address, uint64_t time);
  // For an address of no known process: in the target, or where any process has had a probed file,
  // even if they have ended. It has no file if those disagree.
  Place locate_in_traced(uint64_t address, uint64_t time);
  bool is_in_latest_stack(uint64_t address, uint64_t time) const;
  // Intrinsic::UserFrame.
  int64_t frame(const Value* arguments, uint32_t cpu);
  uint64_t stacks_lost() const { return lost_; }
  uint64_t changes_lost() const { return tracker_.lost(); }

 private:
  void take_stack(linux::PerfRing& ring, const Value* arguments);
  void drop_before(linux::PerfRing& ring, uint64_t time);

  Host& host_;
  process::Tracker tracker_;
  Unwinder unwinder_{host_, tracker_};
  PerfRings rings_;
  std::vector<uint64_t> dropped_;  // For each CPU, the time of the last stack that has gone.
  uint32_t stack_size_ = 0;
  uint32_t target_ = 0;
  uint64_t delivered_ = 0;
  uint64_t lost_ = 0;
  int64_t hit_thread_ = -1;  // These say whose `addresses_` are.
  int64_t hit_time_ = -1;
  std::vector<Word> addresses_;
};

}  // namespace boardtap::agent::unwind
