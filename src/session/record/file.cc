#include "session/record/file.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>

#include "base/failure.h"

namespace boardtap::session {

RecordFile::RecordFile(std::string path, bool may_overwrite) : path_(std::move(path)) {
  const std::string cannot = fmt::format("cannot write '{}'", path_);
  file_.reset(::open(path_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666));
  is_new_ = static_cast<bool>(file_);
  if (!file_ && errno == EEXIST) file_.reset(::open(path_.c_str(), O_WRONLY | O_CLOEXEC));
  struct stat status {};
  if (!file_ || ::fstat(file_.get(), &status) != 0) throw Failure(system_error(cannot));
  is_regular_ = S_ISREG(status.st_mode);
  if (is_regular_ && ::flock(file_.get(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
    throw Failure(cannot + ": another recording is being written to it");
  }
  // A disk holds data whatever size it claims.
  if ((status.st_size > 0 || S_ISBLK(status.st_mode)) && !may_overwrite) {
    throw Failure(fmt::format("'{}' exists already", path_),
                  {"name another file with -o, or overwrite it with --force"});
  }
}

RecordFile::~RecordFile() {
  if (file_ && is_new_) ::unlink(path_.c_str());
}

Fd RecordFile::take() {
  if (is_regular_ && ::ftruncate(file_.get(), 0) != 0) {
    throw Failure(system_error(fmt::format("cannot write '{}'", path_)));
  }
  return std::move(file_);
}

}  // namespace boardtap::session
