// Decodes the trace events that tell of threads: their births, new names, programs and ends.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "agent/kernel/instance.h"
#include "agent/process/renames.h"

namespace boardtap::agent::capture {

struct ThreadEvent {
  // Marked is a probe of the caller's own, which speaks of the thread that hits it.
  enum class Kind : uint8_t { Born, Renamed, Executed, Freed, Marked };

  Kind kind = Kind::Born;
  uint32_t tid = 0;
  uint32_t clone_flags = 0;
  std::string_view text;  // Its new name, or the path that it executed. It points into the record.
};

class ThreadEvents {
 public:
  // They have an instance to themselves, where no flood or filter can touch them.
  ThreadEvents(const linux::Tracefs& tracefs, const std::string& purpose)
      : instance_(tracefs, purpose) {}

  // Makes the instance, with recording off.
  Status create(uint32_t cpus, uint64_t buffer_size);
  // `probe` names the event for Marked.
  Status watch(ThreadEvent::Kind kind, const std::string& probe = "");
  Instance& instance() { return instance_; }
  const Instance& instance() const { return instance_; }

  // Call it once for each record of instance(), in time order.
  std::optional<ThreadEvent> decode(const linux::TraceRecord& record);

 private:
  struct Layout {
    uint32_t event = 0;
    linux::Field tid;
    linux::Field text;
    linux::Field clone_flags;
  };

  Instance instance_;
  uint32_t cpus_ = 0;
  Layout layouts_[5];  // By kind.
  Renames renames_;
};

}  // namespace boardtap::agent::capture
