#include "agent/run/watchdog.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <csignal>

#include "agent/core/workspace.h"
#include "agent/kernel/facts.h"
#include "agent/kprobes/kprobe_events.h"
#include "linux/proc.h"

namespace boardtap::agent {
namespace {

constexpr int kLookMs = 1000;
constexpr int kMaxLooksAtDying = 600;

// False if the agent ends first. Bytes on the link do not wake it.
bool wait_for_hangup(int link, int life) {
  pollfd watched[] = {{life, POLLIN, 0}, {link, POLLRDHUP, 0}};
  while (::poll(watched, 2, -1) < 0 && errno == EINTR) {
  }
  return watched[0].revents == 0 && watched[1].revents != 0;
}

// False if the agent ends by itself.
bool wait_for_stall(pid_t agent, int life, Heartbeat& heartbeat, int seconds) {
  for (int still = 0; still < seconds; still = heartbeat.has_beaten() ? 0 : still + 1) {
    if (::getppid() != agent) return false;
    ::kill(agent, SIGCONT);
    if (pollfd ended{life, POLLIN, 0}; ::poll(&ended, 1, kLookMs) > 0) return false;
  }
  return ::getppid() == agent;
}

// One that is stuck in the kernel dies only when it comes out, and closing its probes takes time.
void kill_and_sweep(pid_t agent, const std::string& workspace_parent) {
  ::kill(agent, SIGKILL);
  for (int looks = 0; ::kill(agent, 0) == 0 && looks < kMaxLooksAtDying; looks++) {
    ::poll(nullptr, 0, kLookMs);
  }
  remove_abandoned_workspaces(workspace_parent);
  if (!can_probe(gather_facts())) return;
  if (const std::optional<linux::Tracefs> tracefs = linux::Tracefs::open()) sweep_tracefs(*tracefs);
}

}  // namespace

Watchdog::Watchdog(int link, const std::string& workspace_parent, int seconds_to_kill) {
  int ends[2];
  if (::pipe2(ends, O_CLOEXEC) != 0) return;
  const Fd life(ends[0]);
  life_.reset(ends[1]);
  const pid_t agent = ::getpid();
  pid_ = ::fork();
  if (pid_ != 0) {
    heartbeat_.adopt();
    return;
  }
  // It must not keep the link's other direction open, or the host would not see the agent die.
  // These are closed by number too, since /proc may not be mounted.
  for (const int fd : {life_.get(), STDOUT_FILENO, STDERR_FILENO}) ::close(fd);
  ::prctl(PR_SET_NAME, "boardtap-watch");
  for (const int number : {SIGHUP, SIGINT, SIGQUIT, SIGTERM}) ::signal(number, SIG_IGN);
  linux::close_descriptors_except({STDIN_FILENO, link, life.get()});
  if (wait_for_hangup(link, life.get()) &&
      wait_for_stall(agent, life.get(), heartbeat_, seconds_to_kill)) {
    kill_and_sweep(agent, workspace_parent);
  }
  ::_exit(0);
}

Watchdog::~Watchdog() {
  if (pid_ > 0) kill_child(pid_);
}

}  // namespace boardtap::agent
