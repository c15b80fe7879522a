#include "client/output_file.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <climits>
#include <ctime>

namespace boardtap::client {

bool is_regular_file(int fd) {
  struct stat status {};
  return ::fstat(fd, &status) == 0 && S_ISREG(status.st_mode);
}

std::string with_time(const std::string& pattern) {
  const time_t now = std::time(nullptr);
  tm local{};
  ::localtime_r(&now, &local);
  char path[PATH_MAX];
  const size_t size = std::strftime(path, sizeof path, pattern.c_str(), &local);
  return size == 0 ? pattern : std::string(path, size);
}

Status RecordFile::claim(bool may_overwrite, const char* force) {
  constexpr int kWriting = O_WRONLY | O_CLOEXEC | O_NOCTTY;
  const std::string cannot = "cannot write '" + path_ + "'";
  file_.reset(::open(path_.c_str(), kWriting | O_CREAT | O_EXCL, 0666));
  is_new_ = static_cast<bool>(file_);
  if (!file_ && errno == EEXIST) file_.reset(::open(path_.c_str(), kWriting));
  struct stat status {};
  if (!file_ || ::fstat(file_.get(), &status) != 0) return system_error(cannot);
  is_regular_ = S_ISREG(status.st_mode);
  if (is_regular_ && ::flock(file_.get(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
    return Error{cannot + ": another recording is being written to it"};
  }
  // A disk or a flash device holds data whatever size it claims.
  if (!may_overwrite && (S_ISBLK(status.st_mode) || ::lseek(file_.get(), 0, SEEK_END) > 0)) {
    return Error{"'" + path_ + "' exists already",
                 std::string("name another file with -o, or overwrite it with ") + force};
  }
  return ok();
}

RecordFile::~RecordFile() {
  if (file_ && is_new_) ::unlink(path_.c_str());
}

Result<Fd> RecordFile::take() {
  if (is_regular_ && ::ftruncate(file_.get(), 0) != 0) {
    return system_error("cannot write '" + path_ + "'");
  }
  return std::move(file_);
}

}  // namespace boardtap::client
