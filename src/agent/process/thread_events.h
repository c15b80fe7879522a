// Decodes the trace events that tell of threads: their births, new names, programs and ends.
#pragma once

#include <cstdint>
#include <deque>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "agent/kernel/cpu_events.h"
#include "agent/kernel/instance.h"
#include "linux/event_format.h"

namespace boardtap::agent::process {

// Tells which thread a record of task_rename is about. Linux 6.14 took the pid out of that event,
// though one thread can rename another, as pthread_setname_np() does.
class Renames {
 public:
  Status read_format(const linux::EventFormat& format);
  // If the event has no pid, this has perf report renames too. Call it before the event is on.
  void listen(uint32_t cpus);

  // What perf reported: at `time`, the thread `creator` named the thread `tid`.
  struct Report {
    uint64_t time = 0;
    uint32_t creator = 0;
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

struct ThreadEvent {
  // Marked is a probe of the caller's own, which speaks of the thread that hits it.
  enum class Kind : uint8_t { Born, Renamed, Executed, Freed, Marked };

  Kind kind = Kind::Born;
  uint32_t tid = 0;
  uint32_t clone_flags = 0;
  std::string_view text;  // Its new name, or the path that it executed. It points into the record.
};

// They have an instance to themselves, where no flood or filter can touch them.
class ThreadEvents : public Instance {
 public:
  using Instance::Instance;

  // `probe` names the event for Marked.
  Status watch(ThreadEvent::Kind kind, const std::string& probe = "");

  // Call it once for each record, in time order.
  std::optional<ThreadEvent> decode(const linux::TraceRecord& record);

 private:
  struct Layout {
    uint32_t event = 0;
    linux::Field tid;
    linux::Field text;
    linux::Field clone_flags;
  };

  Layout layouts_[5];  // By kind.
  Renames renames_;
};

}  // namespace boardtap::agent::process
