#include "link/wait.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/file.h>
#include <unistd.h>

#include <cerrno>

#include "base/failure.h"

namespace boardtap::link {

void tell(const Progress& progress, const std::string& line) {
  if (progress) progress(line);
}

bool await(int fd, short events, const Options& options) {
  constexpr int kMomentMs = 50;
  pollfd watched{fd, events, 0};
  const bool came = ::poll(&watched, 1, kMomentMs) > 0;
  if (options.interrupted && options.interrupted()) throw Failure("interrupted");
  return came;
}

void pause_briefly(const Options& options) { await(-1, 0, options); }

bool read_line(int fd, std::string& line, const Options& options) {
  line.clear();
  for (char byte = 0;; line += byte) {
    while (!await(fd, POLLIN, options)) {
    }
    if (::read(fd, &byte, 1) != 1) return false;
    if (byte == '\n') return true;
  }
}

Fd lock_file(const std::filesystem::path& path, const std::string& waiting,
             const Options& options) {
  Fd file(::open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0600));
  if (!file) throw Failure(system_error("cannot open " + path.string()));
  lock(file, path, waiting, options);
  return file;
}

void lock(const Fd& file, const std::string& name, const std::string& waiting,
          const Options& options) {
  // Most holders are gone by then, and are not worth a message.
  constexpr int kQuietTries = 20;
  for (int tries = 0; ::flock(file.get(), LOCK_EX | LOCK_NB) != 0; ++tries) {
    if (errno != EWOULDBLOCK) throw Failure(system_error("cannot lock " + name));
    if (tries == kQuietTries) tell(options.progress, waiting);
    pause_briefly(options);
  }
}

bool is_locked(const std::filesystem::path& path) {
  const Fd file(::open(path.c_str(), O_RDONLY | O_CLOEXEC));
  return file && ::flock(file.get(), LOCK_SH | LOCK_NB) != 0;
}

}  // namespace boardtap::link
