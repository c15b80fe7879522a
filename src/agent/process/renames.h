// Tells which thread a record of task_rename is about. Linux 6.14 took the pid out of that event,
// though one thread can rename another, as pthread_setname_np() does.
#pragma once

#include <cstdint>
#include <deque>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "agent/kernel/cpu_events.h"
#include "linux/event_format.h"

namespace boardtap::agent::capture {

class Renames {
 public:
  Status read_format(const linux::EventFormat& format);
  // If the event has no pid, this has perf report renames too. Call it before the event is on.
  void listen(uint32_t cpus);

  // What perf reported: at `time`, the thread `maker` named the thread `tid`.
  struct Report {
    uint64_t time = 0;
    uint32_t maker = 0;
    uint32_t tid = 0;
    std::string name;
  };
  void add(Report report);

  // Call it once for each record, in time order.
  uint32_t thread_of(const linux::TraceRecord& record);

 private:
  std::optional<uint32_t> take_report(const linux::TraceRecord& record, std::string_view name);

  std::optional<linux::Field> tid_;
  linux::Field name_;
  std::unique_ptr<PerfRings> rings_;
  std::deque<Report> reports_;
};

}  // namespace boardtap::agent::capture
