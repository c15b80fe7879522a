#include "base/file.h"

#include <dirent.h>
#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <climits>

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

std::string link_target(const std::string& path) {
  char target[PATH_MAX];
  const ssize_t size = ::readlink(path.c_str(), target, sizeof target);
  return {target, size > 0 ? static_cast<size_t>(size) : 0};
}

std::vector<std::string> list_directory(int parent, const char* path) {
  std::vector<std::string> names;
  DIR* listing = ::fdopendir(::openat(parent, path, O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  if (listing == nullptr) return names;
  while (const dirent* entry = ::readdir(listing)) {
    const std::string_view name = entry->d_name;
    if (name != "." && name != "..") names.emplace_back(name);
  }
  ::closedir(listing);
  return names;
}

bool LineReader::next(std::string_view& line) {
  constexpr size_t kBlockSize = 4096;
  size_t end = 0;
  while ((end = buffer_.find('\n', start_)) == std::string::npos) {
    const Result<std::string> block = read_all(file_.get(), kBlockSize);
    if (!block) status_ = block.error();
    if (!block || block->empty()) return false;
    buffer_.erase(0, std::exchange(start_, 0)).append(*block);
    if (after_read_ != nullptr) after_read_();
  }
  line = {buffer_.data() + start_, end - start_};
  start_ = end + 1;
  return true;
}

}  // namespace boardtap
