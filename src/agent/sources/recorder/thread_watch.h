// Follows the births, names and programs of threads, since an event has only its thread's id.
#pragma once

#include <cstdint>
#include <vector>

#include "agent/kernel/undo.h"
#include "agent/process/thread_events.h"
#include "wire/stored/parts.h"

namespace boardtap::agent::recorder {

class ThreadWatch {
 public:
  explicit ThreadWatch(const linux::Tracefs& tracefs)
      : tracefs_(tracefs), events_(tracefs, "names") {}

  // The steps that remove all that start() can make.
  void plan_undo(std::vector<UndoStep>& steps, bool for_compat) const;
  // With `for_compat`, it tries to see which programs of an arm64 kernel are 32-bit.
  Status start(uint32_t cpus, bool for_compat);
  // Whether every program that is not shown to be 32-bit is 64-bit.
  bool sees_compat() const { return sees_compat_; }
  // How many programs ended before their word size could be read.
  uint64_t unsized() const { return unsized_; }
  Instance& instance() { return events_; }

  // The oldest changes up to the time `until`, in order. None when there are no more.
  Result<std::vector<wire::ThreadChange>> take(int64_t until);

 private:
  Status watch_compat();
  void add(const linux::TraceRecord& record, std::vector<wire::ThreadChange>& changes);

  const linux::Tracefs& tracefs_;
  process::ThreadEvents events_;
  bool sees_compat_ = false;
  bool reads_programs_ = false;
  uint64_t unsized_ = 0;
};

}  // namespace boardtap::agent::recorder
