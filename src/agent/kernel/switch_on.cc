#include "agent/kernel/switch_on.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>

namespace boardtap::agent {
namespace {

void await_byte_or_end(int socket) {
  char byte = 0;
  while (::read(socket, &byte, 1) < 0 && errno == EINTR) {
  }
}

// In a process of its own, which must not keep the agent's probes or its link open.
[[noreturn]] void keep_on(int setting, int socket) {
  ::setsid();
  if (DIR* open = ::opendir("/proc/self/fd")) {
    while (const dirent* entry = ::readdir(open)) {
      const auto fd = static_cast<int>(std::strtol(entry->d_name, nullptr, 10));
      if (fd != setting && fd != socket && fd != ::dirfd(open)) ::close(fd);
    }
  }
  if (::pwrite(setting, "1", 1, 0) != 1) ::_exit(1);
  ::send(socket, "", 1, MSG_NOSIGNAL);
  await_byte_or_end(socket);
  ::_exit(::pwrite(setting, "0", 1, 0) == 1 ? 0 : 1);
}

}  // namespace

SwitchOn::SwitchOn(const char* path) : switch_(::open(path, O_RDWR | O_CLOEXEC)) {
  if (!switch_) return;
  // Another run must neither take our setting for the board's own, nor undo it under us.
  while (::flock(switch_.get(), LOCK_EX) != 0 && errno == EINTR) {
  }
  char setting = 0;
  int ends[2];
  if (::pread(switch_.get(), &setting, 1, 0) != 1 || setting != '0' ||
      ::socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0) {
    switch_.reset();
    return;
  }
  to_keeper_.reset(ends[0]);
  keeper_ = ::fork();
  if (keeper_ == 0) {
    to_keeper_.reset();
    keep_on(switch_.get(), ends[1]);
  }
  ::close(ends[1]);
  await_byte_or_end(to_keeper_.get());
}

SwitchOn::~SwitchOn() {
  to_keeper_.reset();
  while (keeper_ > 0 && ::waitpid(keeper_, nullptr, 0) < 0 && errno == EINTR) {
  }
}

}  // namespace boardtap::agent
