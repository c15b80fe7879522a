// The part of a recording that the user asked for: times, CPUs, processes and events.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "report/trace.h"

namespace boardtap::report {

// As typed. Each word of a list may hold several values, between commas.
struct Filters {
  std::optional<std::string> from;
  std::optional<std::string> to;
  std::vector<std::string> cpus;
  std::vector<std::string> processes;
  std::vector<std::string> events;
};

class Selection {
 public:
  // Throws Failure for a filter that is malformed, or names a CPU or an event that is not there.
  Selection(const Trace& trace, const Filters& filters);

  uint64_t from() const { return from_; }
  uint64_t to() const { return to_; }

  bool has_time(uint64_t time) const { return time >= from_ && time <= to_; }
  bool has_cpu(uint32_t cpu) const;
  bool has_thread(const Walk& walk, uint32_t tid) const;
  bool has_task(const recording::Task& task) const;
  bool has_every_thread() const { return ids_.empty() && names_.empty(); }
  bool has_every_event() const { return has_every_event_; }

  // An event of the scheduler belongs also to the thread that it wakes or switches to.
  bool has(const Walk& walk, const Event& event) const;
  bool has(const Loss& loss) const;

 private:
  struct Type {
    bool is_wanted = true;
    const Field* other_thread = nullptr;
  };

  void choose_events(const Trace& trace, const std::vector<std::string>& patterns);

  uint64_t from_ = 0;
  uint64_t to_ = UINT64_MAX;
  std::vector<std::pair<uint32_t, uint32_t>> cpus_;
  std::vector<uint32_t> ids_;
  std::vector<std::string> names_;
  std::vector<Type> types_;
  bool has_every_event_ = true;
};

// Every value in `words`, which are split at commas.
std::vector<std::string> listed_values(const std::vector<std::string>& words);

}  // namespace boardtap::report
