#include "agent/kernel/undo.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>

#include "agent/core/liveness.h"
#include "linux/proc.h"
#include "linux/tracefs.h"

namespace boardtap::agent {
namespace {

// A killed agent's files may close some time after the one that wakes the keeper.
constexpr int kMaxTries = 250;
constexpr useconds_t kPause = 20'000;
// Turning off each of a thousand events waits out a grace period.
constexpr int kTimeoutSeconds = 300;

bool take(const linux::Tracefs& tracefs, const UndoStep& step) {
  for (int tries = 0; tries < kMaxTries; tries++, ::usleep(kPause)) {
    errno = 0;
    if (step.action == UndoStep::Action::RemoveFolder) {
      tracefs.remove_folder(step.name);
    } else if (step.action == UndoStep::Action::Append) {
      (void)tracefs.append(step.name.c_str(), step.value);
    } else if (tracefs.replace(step.name.c_str(), step.value)) {
      return true;
    }
    if (errno != EBUSY) break;
  }
  return step.action != UndoStep::Action::Set;
}

// It must not keep the agent's probes or its link open, nor end with the agent's session.
[[noreturn]] void keep(int pipe, const std::vector<UndoStep>& steps) {
  ::setsid();
  ::prctl(PR_SET_NAME, "boardtap-undo");
  for (const int number : {SIGHUP, SIGINT, SIGQUIT, SIGTERM}) ::signal(number, SIG_IGN);
  linux::close_descriptors_except({pipe});
  (void)read_all(pipe, 1);
  const std::optional<linux::Tracefs> tracefs = linux::Tracefs::open();
  if (!tracefs) ::_exit(1);
  bool is_whole = true;
  for (const UndoStep& step : steps) is_whole &= take(*tracefs, step);
  ::_exit(is_whole ? 0 : 1);
}

}  // namespace

Status Undo::arm(const std::vector<UndoStep>& steps) {
  int ends[2];
  if (::pipe2(ends, O_CLOEXEC) != 0) return system_error("cannot make a pipe");
  const Fd reader(ends[0]);
  to_keeper_.reset(ends[1]);
  keeper_ = ::fork();
  if (keeper_ < 0) return system_error("cannot start a process on the board");
  if (keeper_ > 0) return ok();
  to_keeper_.reset();
  keep(reader.get(), steps);
}

Status Undo::run() {
  to_keeper_.reset();
  int status = 0;
  const pid_t keeper = std::exchange(keeper_, -1);
  const auto wait = [&] { return long{::waitpid(keeper, &status, 0)}; };
  // A keeper that is late is left to finish.
  if (keeper > 0 && call_with_timeout(kTimeoutSeconds, wait) < 0 && errno == ETIMEDOUT) {
    return Error{"the board is still restoring tracefs, after five minutes",
                 "look at the process boardtap-undo there"};
  }
  if (status == 0) return ok();
  return Error{"cannot restore every setting of the top-level trace buffer",
               "another program may have opened its trace_pipe; see current_tracer in tracefs"};
}

}  // namespace boardtap::agent
