// Counts the calls for which a return probe had no free slot. Before Linux 5.17, kprobe_profile
// leaves those out.
//
// A kprobe at the function's entry runs just after the return probe has had its turn, and records
// only the calls whose link register does not then hold the trampoline.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "agent/capture/instance.h"
#include "agent/kernel/tracefs.h"
#include "agent/record/undo.h"
#include "base/result.h"

namespace boardtap::agent {

class MissedReturns {
 public:
  // `tracefs` must outlive it. Its events are named `prefix` and a number.
  MissedReturns(const Tracefs& tracefs, std::string prefix);
  MissedReturns(const MissedReturns&) = delete;
  MissedReturns& operator=(const MissedReturns&) = delete;
  ~MissedReturns();

  // `trampoline` is from _stext.
  Status create(int64_t trampoline);
  // Call it before a return probe is defined at `place`, which is as kprobe_events spells it.
  Status watch(const std::string& place);
  // So far, by place.
  Result<std::map<std::string, uint64_t>> counts();

 private:
  const Tracefs& tracefs_;
  std::string prefix_;
  std::string filter_;
  record::Undo undo_;
  capture::Instance instance_;
  std::map<std::string, uint32_t> event_at_;
  std::map<uint32_t, uint64_t> recorded_;  // By event.
};

}  // namespace boardtap::agent
