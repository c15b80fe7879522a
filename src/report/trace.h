// A recording whose events can be decoded, and a walk through them in time order.
#pragma once

#include <cstdint>
#include <deque>
#include <string>
#include <string_view>
#include <vector>

#include "recording/reader.h"
#include "report/format/event_type.h"

namespace boardtap::report {

using recording::Loss;
using recording::Thread;

// A line of a script's output is an event too, boardtap:output. So is a record that has no format
// or does not fit it, boardtap:undecoded.
struct Event {
  uint64_t time = 0;
  uint32_t cpu = 0;
  uint32_t tid = 0;
  const EventType* type = nullptr;
  std::string_view record;         // It holds all of the type's fields.
  const Thread* thread = nullptr;  // Null if unknown, and for the idle thread.

  std::string_view thread_name() const {
    if (thread != nullptr) return thread->name;
    return tid == 0 ? "<idle>" : "<...>";
  }
};

class Trace {
 public:
  // Throws Failure if `path` is not a recording.
  explicit Trace(const std::string& path, Fd file = {});

  const recording::Reader& reader() const { return reader_; }
  const recording::Description& description() const { return reader_.description(); }
  const KernelNames& kernel() const { return kernel_; }

  const std::deque<EventType>& types() const { return types_; }
  // Null if it was not recorded. `full_name` is as in "sched:sched_switch".
  const EventType* type_named(std::string_view full_name) const;

 private:
  friend class Walk;

  const EventType* add(const std::string& system, const ParsedFormat& format, std::string text);

  recording::Reader reader_;
  KernelNames kernel_;
  std::deque<EventType> types_;
  std::vector<const EventType*> by_id_;  // The kernel's types.
  Thread script_{.name = "<script>"};    // Output does not say which thread ran the handler.
  const EventType* output_ = nullptr;
  const EventType* undecoded_ = nullptr;
};

class Walk {
 public:
  explicit Walk(const Trace& trace) : trace_(trace), items_(trace.reader().items()) {}

  // Steps to the next item. Then one of the three below is not null, until the next step.
  bool next();
  const Event* event() const { return event_.type != nullptr ? &event_ : nullptr; }
  const Loss* loss() const { return std::get_if<Loss>(item_); }
  const Thread* change() const { return std::get_if<Thread>(item_); }

  // As it is now. Null if unknown.
  const Thread* thread(uint32_t tid) const { return items_.thread(tid); }

 private:
  void make_own(const EventType& type, std::string_view payload);
  void take_line();

  const Trace& trace_;
  recording::Items items_;
  const recording::Item* item_ = nullptr;
  Event event_;
  std::string_view lines_;  // What is left of a script's output.
  std::string made_;
};

}  // namespace boardtap::report
