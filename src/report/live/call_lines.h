// Writes system calls as lines of text or of JSON, or as a summary.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>

#include "report/live/call_records.h"
#include "wire/protocol/facts.h"

namespace boardtap::report {

// A call, with all that was seen at both its ends.
struct SeenCall {
  CallRecord record;                 // Its time is the entry's.
  std::optional<uint64_t> duration;  // None unless it has returned.
  bool was_announced = false;        // As unfinished.
};

class CallLines {
 public:
  CallLines(arch::Cpu cpu, bool json);

  // The kernel's name for it.
  std::string name_of(int64_t key) const;
  // `start` is the moment that times in text count from.
  std::string line(const SeenCall& call, uint64_t start) const;

  void count(int64_t key, const CallTally& tally) { tallies_[name_of(key)].add(tally); }
  std::string summary() const;

 private:
  wire::CallDescription described(int64_t key) const;
  std::string json_line(const SeenCall& call) const;

  arch::Cpu cpu_;
  bool json_;
  wire::CallTable table_;
  std::map<std::string, CallTally> tallies_;
};

}  // namespace boardtap::report
