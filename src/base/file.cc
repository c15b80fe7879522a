#include "base/file.h"

#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>

namespace boardtap {

void Fd::reset(int fd) {
  if (fd_ >= 0) ::close(fd_);
  fd_ = fd;
}

Result<std::string> read_all(int fd, size_t limit) {
  std::string bytes;
  char block[16384];
  while (bytes.size() < limit) {
    const ssize_t got = ::read(fd, block, std::min(sizeof block, limit - bytes.size()));
    if (got == 0) break;
    if (got > 0) {
      bytes.append(block, static_cast<size_t>(got));
    } else if (errno != EINTR) {
      return system_error("cannot read");
    }
  }
  return bytes;
}

Result<std::string> read_file(const std::string& path, size_t limit) {
  const Fd fd(::open(path.c_str(), O_RDONLY | O_CLOEXEC));
  if (!fd) return system_error("cannot open " + path);
  auto bytes = read_all(fd.get(), limit);
  if (!bytes) return system_error("cannot read " + path);
  return bytes;
}

Status write_all(int fd, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t put = ::write(fd, bytes.data(), bytes.size());
    if (put > 0) {
      bytes.remove_prefix(static_cast<size_t>(put));
    } else if (put == 0) {
      errno = EIO;  // Some of the kernel's files answer so, and would again.
      return Error{"cannot write: the file takes no more"};
    } else if (errno == EAGAIN) {
      pollfd writable{fd, POLLOUT, 0};
      ::poll(&writable, 1, -1);
    } else if (errno != EINTR) {
      return system_error("cannot write");
    }
  }
  return ok();
}

}  // namespace boardtap
