#include "agent/patch/gate.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/fanotify.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <csignal>
#include <utility>

#include "agent/liveness.h"
#include "agent/patch/exec_lock.h"
#include "agent/patch/tracer.h"

namespace boardtap::agent::patch {
namespace {

constexpr int kLookMs = 2;
constexpr int kMostLooks = 5000;

bool waits_for_lock(pid_t patcher) {
  return MayWaitForExec::is_under_way() && !status_of(patcher, "State").starts_with('R') &&
         MayWaitForExec::is_under_way();
}

[[noreturn]] void keep_gate(int events, int openers, int passes, pid_t patcher) {
  ::prctl(PR_SET_NAME, "boardtap-gate");
  ::prctl(PR_SET_PDEATHSIG, SIGKILL);
  fanotify_event_metadata event;
  while (::getppid() == patcher && ::read(events, &event, sizeof event) == sizeof event &&
         ::write(openers, &event.pid, sizeof event.pid) > 0) {
    pollfd pass{passes, POLLIN, 0};
    pid_t passed = 0;
    for (int looks = 0; passed != event.pid && looks < kMostLooks; looks++) {
      if (::poll(&pass, 1, kLookMs) > 0 ? ::read(passes, &passed, sizeof passed) <= 0
                                        : waits_for_lock(patcher)) {
        break;
      }
    }
    const fanotify_response answer{event.fd, FAN_ALLOW};
    [[maybe_unused]] const ssize_t put = ::write(events, &answer, sizeof answer);
    ::close(event.fd);
  }
  ::_exit(0);
}

}  // namespace

bool Gate::open(const std::vector<std::string>& paths) {
  Fd events(::fanotify_init(FAN_CLASS_CONTENT | FAN_REPORT_TID, O_RDONLY | O_LARGEFILE));
  names_threads_ = static_cast<bool>(events);
  if (!events) events.reset(::fanotify_init(FAN_CLASS_CONTENT, O_RDONLY | O_LARGEFILE));
  for (const std::string& path : paths) {
    if (::fanotify_mark(events.get(), FAN_MARK_ADD, FAN_OPEN_PERM, AT_FDCWD, path.c_str()) != 0) {
      return false;
    }
  }
  if (!MayWaitForExec::share()) return false;
  int openers[2];
  int passes[2];
  if (::pipe2(openers, O_NONBLOCK) != 0 || ::pipe2(passes, O_NONBLOCK) != 0) return false;
  const Fd ends[] = {Fd(openers[1]), Fd(passes[0])};
  openers_.reset(openers[0]);
  passes_.reset(passes[1]);
  const pid_t patcher = ::getpid();
  pid_ = ::fork();
  if (pid_ == 0) keep_gate(events.get(), openers[1], passes[0], patcher);
  if (pid_ < 0) close();
  return pid_ > 0;
}

// When the gate ends, the kernel lets every opener go on.
void Gate::close() {
  openers_.reset();
  if (const pid_t pid = std::exchange(pid_, 0); pid > 0) kill_child(pid);
}

pid_t Gate::next_opener() {
  pid_t opener = 0;
  if (openers_ && ::read(openers_.get(), &opener, sizeof opener) == 0) close();
  return opener;
}

void Gate::let_pass(pid_t opener) const {
  [[maybe_unused]] const ssize_t put = ::write(passes_.get(), &opener, sizeof opener);
}

}  // namespace boardtap::agent::patch
