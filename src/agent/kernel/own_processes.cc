#include "agent/kernel/own_processes.h"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <string>

#include "agent/kernel/output_readers.h"
#include "wire/protocol/remedies.h"

namespace boardtap::agent {

bool in_container() {
  constexpr ino_t kFirstPidNamespace = 0xeffffffc;
  struct stat space {};
  return ::stat("/proc/self/ns/pid", &space) == 0 && space.st_ino != kFirstPidNamespace;
}

OwnProcesses own_processes(Run& run) {
  OwnProcesses own;
  if (in_container()) {
    own.fill(INT32_MAX);  // No process has this id, where ours would be a stranger's.
    return own;
  }
  own.fill(static_cast<uint32_t>(::getpid()));
  size_t count = 1;
  for (const uint32_t pid : output_readers()) {
    if (count < own.size() && pid != run.target()) own[count++] = pid;
  }
  return own;
}

void report_own_hits(Run& run, const wire::Plan& plan, uint64_t hits) {
  if (hits == 0) return;
  const std::string message =
      "left out " + counted(hits, "hit") +
      " in the processes that carry boardtap's output; -DTRACE_SELF keeps them";
  const bool doubtful = std::ranges::any_of(plan.handlers, [](const wire::Handler& handler) {
    return handler.site.skips_own && !handler.site.never_in_interrupt();
  });
  doubtful ? run.warn(message) : run.detail(message);
}

Status check_process_ids(Run& run) {
  if (run.target() == 0 || !in_container()) return ok();
  return Error{"the shell on the board is in a container, so target() would not match pid()",
               wire::advice(wire::remedy::kContainer)};
}

}  // namespace boardtap::agent
