#include "session/terminal/sink.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <climits>
#include <utility>

#include "base/failure.h"
#include "client/interrupt.h"
#include "client/output_file.h"

namespace boardtap::session {
namespace {

// Leaves the reason in errno.
bool can_write(const std::string& path) {
  struct stat status {};
  if (::stat(path.c_str(), &status) == 0) {
    errno = EISDIR;
    return !S_ISDIR(status.st_mode) && ::access(path.c_str(), W_OK) == 0;
  }
  if (errno != ENOENT) return false;
  const Fd trial(::open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600));
  if (trial) ::unlink(path.c_str());
  return trial || errno == EEXIST;  // A symbolic link to a file that is yet to be made.
}

}  // namespace

std::string choose_output_file(const std::string& pattern) {
  std::string path = client::with_time(pattern);
  const std::string what = "cannot write the -o file '" + path + "'";
  if (!can_write(path)) throw Failure(system_error(what));
  return path;
}

Sink::Sink(int fd, std::string name)
    : fd_(fd), name_(std::move(name)), can_block_(!client::is_regular_file(fd)) {}

Sink Sink::create(const std::string& path) {
  Fd file(::open(path.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC | O_NOCTTY, 0666));
  if (!file) throw Failure(system_error("cannot write the -o file '" + path + "'"));
  Sink sink(file.get(), path);
  sink.owned_ = std::move(file);
  return sink;
}

int Sink::write(std::string_view bytes, const std::function<void()>& interrupted) {
  while (!bytes.empty() && !failed_) {
    // The descriptor is shared with other programs, so it must stay blocking. A pipe that polls as
    // writable takes PIPE_BUF bytes at once.
    pollfd watched[] = {{fd_, POLLOUT, 0}, {client::interrupt_descriptor(), POLLIN, 0}};
    ::poll(watched, 2, -1);
    if (watched[1].revents != 0) interrupted();
    if (watched[0].revents == 0) continue;
    const std::string_view part = can_block_ ? bytes.substr(0, PIPE_BUF) : bytes;
    if (const ssize_t put = ::write(fd_, part.data(), part.size()); put > 0) {
      bytes.remove_prefix(static_cast<size_t>(put));
    } else if (put == 0 || (errno != EINTR && errno != EAGAIN)) {
      failed_ = true;
      return put == 0 ? EIO : errno;
    }
  }
  return 0;
}

}  // namespace boardtap::session
