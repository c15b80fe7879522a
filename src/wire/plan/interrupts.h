// Which sites are known never to be reached from an interrupt.
#pragma once

#include <string>

#include "wire/plan/plan.h"

namespace boardtap::wire {

// System calls, file operations, and the making and ending of processes.
inline bool never_in_interrupt(const Site& site) {
  const std::string_view event = site.tracepoint();
  return site.user() || site.function.starts_with("vfs_") || site.function.starts_with("sys_") ||
         site.function.find("_sys_") != std::string::npos ||
         event.find("syscalls/") != std::string::npos || event.starts_with("task/") ||
         event == "sched/sched_process_fork" || event == "sched/sched_process_exec" ||
         event == "sched/sched_process_exit";
}

}  // namespace boardtap::wire
