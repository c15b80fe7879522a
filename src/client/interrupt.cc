#include "client/interrupt.h"

#include <fcntl.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <csignal>

#include "base/clock.h"

namespace boardtap::client {
namespace {

// timeout(1) signals its child and then its group, and a closing terminal may also send two.
constexpr uint32_t kSameInterruptMs = 250;

int wake_up[2] = {-1, -1};
std::atomic<int> count = 0;
std::atomic<uint32_t> first_ms = 0;  // ARMv5 has no wider atomics.
unsigned grace_seconds = 0;

void handle(int number, void (*handler)(int)) {
  struct sigaction action {};
  action.sa_handler = handler;
  action.sa_flags = SA_RESTART;
  ::sigfillset(&action.sa_mask);
  ::sigaction(number, &action, nullptr);
}

void on_interrupt(int /*number*/) {
  const int saved = errno;
  const auto now_ms = static_cast<uint32_t>(monotonic_ns() / kMillisecond);
  if (count == 0) {
    first_ms = now_ms;
    count = 1;
  } else if (now_ms - first_ms > kSameInterruptMs && ++count == 2) {
    if (grace_seconds == 0) ::_exit(kInterruptedStatus);
    handle(SIGALRM, [](int) { ::_exit(kInterruptedStatus); });
    ::alarm(grace_seconds);
  }
  [[maybe_unused]] const ssize_t put = ::write(wake_up[1], "", 1);  // A full pipe wakes as well.
  errno = saved;
}

bool is_ignored(int number) {
  struct sigaction action {};
  return ::sigaction(number, nullptr, &action) == 0 && action.sa_handler == SIG_IGN;
}

}  // namespace

Status catch_interrupts(unsigned last_seconds) {
  if (wake_up[0] >= 0) return ok();
  grace_seconds = last_seconds;
  if (::pipe2(wake_up, O_CLOEXEC | O_NONBLOCK) != 0) return system_error("cannot make a pipe");
  handle(SIGINT, on_interrupt);
  handle(SIGTERM, on_interrupt);
  if (!is_ignored(SIGHUP)) handle(SIGHUP, on_interrupt);  // As it is under nohup.
  // Unlike SIG_IGN, a handler is not passed on to ssh or QEMU.
  for (const int number : {SIGPIPE, SIGXFSZ}) handle(number, [](int) {});
  return ok();
}

int interrupt_descriptor() { return wake_up[0]; }

int interrupts() {
  char bytes[64];
  while (count > 0 && ::read(wake_up[0], bytes, sizeof bytes) > 0) {
  }
  return count;
}

}  // namespace boardtap::client
