// Which thread a task_rename event is about, where the event does not say, as from Linux 6.14.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <utility>

#include "report/trace.h"

namespace boardtap::report {

class Renames {
 public:
  // The recording has each rename a second time, as a change to a thread.
  void add(const Thread& change);
  // The thread that was given `name` nearest to `time`, or with none about then, `running`.
  uint32_t thread_named(std::string_view name, uint64_t time, uint32_t running) const;

 private:
  std::map<std::pair<std::string, uint64_t>, uint32_t> threads_;  // By new name and time.
};

}  // namespace boardtap::report
