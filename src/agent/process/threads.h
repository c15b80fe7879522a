// Each thread's process and name as they were at a record's time: a record has only the thread's
// id.
#pragma once

#include <cstdint>
#include <deque>

#include "agent/process/thread_events.h"
#include "base/result.h"
#include "linux/thread_table.h"

namespace boardtap::agent::process {

class Threads {
 public:
  explicit Threads(const linux::Tracefs& tracefs) : events_(tracefs, "threads") {}

  Status start(uint32_t cpus, bool with_names);
  Instance& instance() { return events_; }

  // Takes a record of instance(), in time order with the hits.
  void apply(const linux::TraceRecord& record);
  // Null for a thread that was never seen and is gone.
  const linux::Thread* find(uint32_t tid, uint32_t cpu);

 private:
  void forget_later(uint32_t tid);
  const linux::Thread& add(uint32_t pid, uint32_t tid);

  ThreadEvents events_;
  bool with_names_ = false;
  std::deque<uint32_t> leaving_;
  linux::ThreadTable threads_;
  linux::Thread idle_;
};

}  // namespace boardtap::agent::process
