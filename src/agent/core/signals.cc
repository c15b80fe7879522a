#include "agent/core/signals.h"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>

namespace boardtap::agent::signals {
namespace {

int wake_up[2] = {-1, -1};
volatile sig_atomic_t fatal_signal = 0;

void on_signal(int number) {
  const int saved = errno;
  if (number != SIGCHLD) fatal_signal = number;
  [[maybe_unused]] const ssize_t put = ::write(wake_up[1], "", 1);  // A full pipe wakes as well.
  errno = saved;
}

}  // namespace

Status install() {
  if (::pipe2(wake_up, O_CLOEXEC | O_NONBLOCK) != 0) return system_error("cannot make a pipe");
  struct sigaction action {};
  action.sa_handler = on_signal;
  action.sa_flags = SA_RESTART | SA_NOCLDSTOP;
  for (const int number : {SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM}) {
    ::sigaction(number, &action, nullptr);
  }
  ::signal(SIGPIPE, SIG_IGN);
  ::signal(SIGXFSZ, SIG_IGN);
  sigset_t none;
  ::sigemptyset(&none);
  ::sigprocmask(SIG_SETMASK, &none, nullptr);
  return ok();
}

int descriptor() { return wake_up[0]; }

void drain() {
  char bytes[64];
  while (::read(wake_up[0], bytes, sizeof bytes) == sizeof bytes) {
  }
}

int fatal() { return fatal_signal; }

}  // namespace boardtap::agent::signals
