// Counts the calls for which a return probe had no free slot. Before Linux 5.17, kprobe_profile
// leaves those out.
//
// A kprobe at the function's entry runs just after the return probe has had its turn, and records
// only the calls whose link register does not then hold the trampoline.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>

#include "agent/kernel/instance.h"
#include "agent/kernel/undo.h"
#include "base/result.h"
#include "linux/tracefs.h"

namespace boardtap::agent {

class MissedReturns {
 public:
  // `tracefs` must outlive it. Its events are named `prefix` and a number.
  MissedReturns(const linux::Tracefs& tracefs, std::string prefix);
  ~MissedReturns();

  // `trampoline` is from _stext.
  Status create(int64_t trampoline);
  // Call it before a return probe is defined at `place`, which is as kprobe_events spells it.
  Status watch(const std::string& place);
  // For a place whose return probe has been refused.
  void unwatch(const std::string& place);
  // Since the first call of this, by place.
  Result<std::map<std::string, uint64_t>> counts();

 private:
  struct Watch {
    std::string event;
    uint32_t id = 0;
    uint64_t missed = 0;
  };

  const linux::Tracefs& tracefs_;
  std::string prefix_;
  std::string filter_;
  Undo undo_;
  Instance instance_;
  std::map<std::string, Watch> watch_at_;
  std::optional<uint64_t> overwritten_;  // When counts() was last called.
};

}  // namespace boardtap::agent
