// Each thread's process and name as they were at a record's time: a record has only the thread's
// id.
#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <string>
#include <vector>

#include "agent/kernel/instance.h"
#include "agent/kernel/renames.h"
#include "base/result.h"

namespace boardtap::agent::capture {

class Threads {
 public:
  struct Thread {
    uint32_t pid = 0;
    std::string name;
    uint32_t ancestor = 0;  // The process that was running at the start, which it descends from.
  };

  // Its events have an instance to themselves, where a flood of hits cannot push them out.
  explicit Threads(const Tracefs& tracefs) : instance_(tracefs, "threads") {}

  Status start(uint32_t cpus, bool with_names);
  Instance& instance() { return instance_; }

  // Takes a record of instance(), in time order with the hits.
  void apply(const Record& record);
  // Null for a thread that was never seen and is gone.
  const Thread* find(uint32_t tid, uint32_t cpu);

 private:
  struct Change {
    uint32_t event = 0;
    Field tid;
    Field name;
  };

  Result<EventFormat> watch(const char* event, Change& change);
  Status watch_renames(uint32_t cpus);
  void forget_later(uint32_t tid);
  const Thread& add(uint32_t pid, uint32_t tid);

  Instance instance_;
  bool with_names_ = false;
  Change born_;
  Field clone_flags_;
  Change renamed_;
  Renames renames_;
  Change freed_;
  std::deque<uint32_t> leaving_;
  std::map<uint32_t, Thread> threads_;
  Thread idle_;
};

}  // namespace boardtap::agent::capture
