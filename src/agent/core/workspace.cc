#include "agent/core/workspace.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstdlib>
#include <utility>

#include "agent/core/liveness.h"
#include "base/parse.h"

namespace boardtap::agent {
namespace {

constexpr std::string_view kPrefix = "boardtap-run-";  // Then the agent's pid and a random part.

}  // namespace

void remove_abandoned_workspaces(const std::string& parent_path) {
  const Fd parent(::open(parent_path.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  for (const std::string& name : list_directory(parent.get())) {
    if (!name.starts_with(kPrefix)) continue;
    const auto owner = static_cast<pid_t>(leading_number(&name[kPrefix.size()]));
    if (owner <= 0 || ::kill(owner, 0) == 0 || errno != ESRCH) continue;
    // The lock speaks for an agent in another pid namespace.
    const Fd directory = open_directory(parent.get(), name);
    struct stat status {};
    if (::fstat(directory.get(), &status) == 0 && status.st_uid == ::geteuid() &&
        ::flock(directory.get(), LOCK_EX | LOCK_NB) == 0) {
      remove_tree(parent.get(), name);
    }
  }
}

Fd open_directory(int parent, const std::string& name) {
  return Fd(::openat(parent, name.c_str(), O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC));
}

bool remove_tree(int parent, const std::string& name) {
  keep_alive();
  if (::unlinkat(parent, name.c_str(), 0) == 0 || errno == ENOENT) return true;
  if (::unlinkat(parent, name.c_str(), AT_REMOVEDIR) == 0) return true;
  if (errno != ENOTEMPTY && errno != EEXIST) return false;
  // This follows a link, so root, who may be in another user's folder and has no need, does not.
  if (::geteuid() != 0) ::fchmodat(parent, name.c_str(), S_IRWXU, 0);
  const Fd directory = open_directory(parent, name);
  if (!directory) return false;
  for (const std::string& entry : list_directory(directory.get()))
    remove_tree(directory.get(), entry);
  return ::unlinkat(parent, name.c_str(), AT_REMOVEDIR) == 0;
}

Workspace::Workspace(std::string parent)
    : parent_(std::move(parent)), parent_lock_(open_directory(AT_FDCWD, parent_)) {
  ::flock(parent_lock_.get(), LOCK_SH | LOCK_NB);
}

Status Workspace::create() {
  if (!path_.empty()) return ok();
  remove_abandoned_workspaces(parent_);
  std::string path = parent_ + "/" + std::string(kPrefix) + std::to_string(::getpid()) + "-XXXXXX";
  if (::mkdtemp(path.data()) == nullptr) {
    return system_error("cannot make a directory in " + parent_);
  }
  path_ = path;
  directory_ = open_directory(AT_FDCWD, path_);
  ::flock(directory_.get(), LOCK_EX | LOCK_NB);
  return ok();
}

Status Workspace::store(const wire::PushChunk& chunk) {
  if (chunk.name.find_first_of(std::string_view("/\0", 2)) != std::string::npos) {
    return Error{"'" + chunk.name + "' is not a plain file name"};
  }
  BOARDTAP_TRY(create());
  const std::string what = "cannot write " + path_ + "/" + chunk.name;
  Fd file = std::move(file_);
  if (!file) {
    const int flags = O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC;
    file.reset(::openat(directory_.get(), chunk.name.c_str(), flags, S_IRUSR | S_IWUSR));
  }
  if (!file || !write_all(file.get(), chunk.bytes)) return system_error(what);
  if (!chunk.last) {
    file_ = std::move(file);
  } else if (::fchmod(file.get(), chunk.mode & ACCESSPERMS) != 0) {
    return system_error(what);
  }
  return ok();
}

Status Workspace::remove() {
  if (path_.empty()) return ok();
  file_.reset();
  const std::string path = std::exchange(path_, {});
  if (!remove_tree(AT_FDCWD, path)) return system_error("cannot remove " + path);
  return ok();
}

}  // namespace boardtap::agent
