// Which sites are known never to be reached from an interrupt.
#pragma once

#include <string>

#include "wire/plan/plan.h"

namespace boardtap::wire {

// System calls, file operations, and the making and ending of processes.
inline bool never_in_interrupt(const Site& site) {
  return is_user(site.trigger) || site.function.starts_with("vfs_") ||
         site.function.starts_with("sys_") || site.function.find("_sys_") != std::string::npos ||
         site.event.find("syscalls/") != std::string::npos || site.event.starts_with("task/") ||
         site.event == "sched/sched_process_fork" || site.event == "sched/sched_process_exec" ||
         site.event == "sched/sched_process_exit";
}

}  // namespace boardtap::wire
