#include "agent/kernel/own_processes.h"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <string>

#include "agent/kernel/link_depth.h"
#include "base/file.h"
#include "wire/interrupts.h"
#include "wire/remedies.h"

namespace boardtap::agent {
namespace {

constexpr ino_t kFirstPidNamespace = 0xeffffffc;

size_t most_own = wire::kOwnProcesses;

uint32_t parent_of(uint32_t pid) {
  const Result<std::string> stat = read_file("/proc/" + std::to_string(pid) + "/stat", 256);
  // The line goes "PID (NAME) STATE PARENT", and the name can hold anything.
  const size_t name_end = stat ? stat->rfind(')') : std::string::npos;
  if (name_end == std::string::npos || name_end + 4 >= stat->size()) return 0;
  return static_cast<uint32_t>(std::strtoul(stat->c_str() + name_end + 4, nullptr, 10));
}

}  // namespace

void limit_own_processes(size_t count) { most_own = std::min(count, most_own); }

bool in_container() {
  struct stat space {};
  return ::stat("/proc/self/ns/pid", &space) == 0 && space.st_ino != kFirstPidNamespace;
}

OwnProcesses own_processes(Run& run) {
  OwnProcesses own;
  if (in_container()) {
    own.fill(INT32_MAX);  // No process has this id, where ours would be a stranger's.
    return own;
  }
  auto pid = static_cast<uint32_t>(::getpid());
  own.fill(pid);
  for (size_t i = 1; i < most_own && (pid = parent_of(pid)) > 1; i++) {
    if (pid != run.startup(wire::Intrinsic::Target)) own[i] = pid;
  }
  return own;
}

void report_own_hits(Run& run, const wire::Plan& plan, uint64_t hits) {
  if (hits == 0) return;
  const std::string message =
      "left out " + std::to_string(hits) + (hits == 1 ? " hit" : " hits") +
      " in the processes that carry boardtap's output; -DTRACE_SELF keeps them";
  const bool doubtful = std::ranges::any_of(plan.handlers, [](const wire::Handler& handler) {
    return handler.site.skips_own && !wire::never_in_interrupt(handler.site);
  });
  doubtful ? run.warn(message, wire::kNoPlace) : run.detail(message);
}

Status check_process_ids(Run& run) {
  if (run.startup(wire::Intrinsic::Target) == 0 || !in_container()) return ok();
  return Error{"the shell on the board is in a container, so target() would not match pid()",
               wire::advice(wire::remedy::kContainer)};
}

}  // namespace boardtap::agent
