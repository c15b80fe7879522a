#include "session/terminal/interrupt.h"

#include <fcntl.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <csignal>

#include "base/clock.h"
#include "base/failure.h"

namespace boardtap::session {
namespace {

// timeout(1) signals its child and then its group, and a closing terminal may also send two.
constexpr int64_t kSameInterrupt = 250 * kMillisecond;
// After a second interrupt, the time left to code that is not watching for one.
constexpr unsigned kLastSeconds = 5;

int wake_up[2] = {-1, -1};
std::atomic<int> count = 0;
std::atomic<int64_t> first_time = 0;

void handle(int number, void (*handler)(int)) {
  struct sigaction action {};
  action.sa_handler = handler;
  action.sa_flags = SA_RESTART;
  ::sigfillset(&action.sa_mask);
  ::sigaction(number, &action, nullptr);
}

void on_interrupt(int /*number*/) {
  const int saved = errno;
  if (count == 0) {
    first_time = monotonic_ns();
    count = 1;
  } else if (monotonic_ns() - first_time > kSameInterrupt && ++count == 2) {
    handle(SIGALRM, [](int) { ::_exit(kInterruptedStatus); });
    ::alarm(kLastSeconds);
  }
  [[maybe_unused]] const ssize_t put = ::write(wake_up[1], "", 1);  // A full pipe wakes as well.
  errno = saved;
}

bool is_ignored(int number) {
  struct sigaction action {};
  return ::sigaction(number, nullptr, &action) == 0 && action.sa_handler == SIG_IGN;
}

}  // namespace

void catch_interrupts() {
  if (wake_up[0] >= 0) return;
  if (::pipe2(wake_up, O_CLOEXEC | O_NONBLOCK) != 0) {
    throw Failure(system_error("cannot make a pipe"));
  }
  handle(SIGINT, on_interrupt);
  handle(SIGTERM, on_interrupt);
  if (!is_ignored(SIGHUP)) handle(SIGHUP, on_interrupt);  // As it is under nohup.
  // Unlike SIG_IGN, a handler is not passed on to ssh or QEMU.
  for (const int number : {SIGPIPE, SIGXFSZ}) handle(number, [](int) {});
}

int interrupt_descriptor() { return wake_up[0]; }

int interrupts() {
  char bytes[64];
  while (count > 0 && ::read(wake_up[0], bytes, sizeof bytes) > 0) {
  }
  return count;
}

}  // namespace boardtap::session
