#include "agent/kernel/held_switch.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>

#include "agent/core/liveness.h"
#include "linux/proc.h"

namespace boardtap::agent {
namespace {

// The run that has the lock may be stopped.
constexpr int kLockTimeoutSeconds = 30;

void await_byte_or_end(int socket) {
  char byte = 0;
  while (::read(socket, &byte, 1) < 0 && errno == EINTR) {
  }
}

// In a process of its own, which must not keep the agent's probes or its link open.
[[noreturn]] void keep(int setting, char wanted, char before, int socket) {
  ::setsid();
  linux::close_descriptors_except({setting, socket});
  if (::pwrite(setting, &wanted, 1, 0) != 1) ::_exit(1);
  ::send(socket, "", 1, MSG_NOSIGNAL);
  await_byte_or_end(socket);
  ::_exit(::pwrite(setting, &before, 1, 0) == 1 ? 0 : 1);
}

}  // namespace

HeldSwitch::HeldSwitch(const char* path, Position position)
    : switch_(::open(path, O_RDWR | O_CLOEXEC)) {
  if (!switch_) return;
  // Another run must neither take our setting for the board's own, nor undo it under us.
  const auto lock = [&] { return ::flock(switch_.get(), LOCK_EX); };
  if (call_with_timeout(kLockTimeoutSeconds, lock) != 0 && errno == ETIMEDOUT) return;
  char before = 0;
  if (position == Position::Unchanged || ::pread(switch_.get(), &before, 1, 0) != 1) return;
  const char wanted = position == Position::Off ? '0' : '1';
  if (position == Position::AtMostOne ? before <= '1' : (before == '0') == (wanted == '0')) return;
  int ends[2];
  if (::socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0) return;
  to_keeper_.reset(ends[0]);
  keeper_ = ::fork();
  if (keeper_ == 0) {
    to_keeper_.reset();
    keep(switch_.get(), wanted, before, ends[1]);
  }
  ::close(ends[1]);
  char moved = 0;
  call_with_timeout(kChildTimeoutSeconds, [&] { return ::read(to_keeper_.get(), &moved, 1); });
}

HeldSwitch::~HeldSwitch() {
  to_keeper_.reset();
  // One that is slow is not killed, since it has yet to put the switch back.
  const auto wait = [&] { return ::waitpid(keeper_, nullptr, 0); };
  if (keeper_ > 0) call_with_timeout(kChildTimeoutSeconds, wait);
}

}  // namespace boardtap::agent
