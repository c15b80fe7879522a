// Filters records by thread in the agent, for kernels whose own lists of pids cannot.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "linux/event_format.h"
#include "wire/stored/parts.h"

namespace boardtap::agent::recorder {

class ThreadFilter {
 public:
  // Keeps the records of these threads and of their later descendants, as event-fork (Linux 4.7)
  // and function-fork (4.12) do.
  void keep_family(const std::vector<uint32_t>& threads);
  // In place of that, drops those of one thread, as set_ftrace_notrace_pid (5.7) does.
  void drop(uint32_t tid) { listed_[tid] = {INT64_MIN}; }
  // Records of any other event pass. `name` is as in "sched/sched_switch".
  void apply_to(const std::string& name, const linux::EventFormat& format);

  bool is_used() const { return !events_.empty(); }
  bool follows_births() const { return is_used() && keeps_listed_; }
  // Give it every change up to a record's time before that record.
  void note(const wire::ThreadChange& change, int64_t to_page_clock);
  // The pages, in and out, are cut off after their last entries.
  std::string filter(std::string_view pages, const linux::PageFormat& format) const;

 private:
  bool is_listed(uint32_t tid, int64_t time) const;
  bool keeps(const linux::TraceRecord& record) const;

  bool keeps_listed_ = false;
  // The times at which each id came onto the list and left it, in turn. An id can be given to
  // another thread while records of the first are still unread.
  std::map<uint32_t, std::vector<int64_t>> listed_;
  // By event, the field that names the thread that is woken or switched to. Most have none.
  std::map<uint32_t, linux::Field> events_;
};

}  // namespace boardtap::agent::recorder
