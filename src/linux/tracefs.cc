#include "linux/tracefs.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/parse.h"

namespace boardtap::linux {
namespace {

constexpr size_t kMaxFileSize = size_t{16} << 20;

struct Home {
  const char* type;
  const char* mount_point;
  const char* root;
};

constexpr Home kHomes[] = {
    {"tracefs", "/sys/kernel/tracing", "/sys/kernel/tracing"},
    {"debugfs", "/sys/kernel/debug", "/sys/kernel/debug/tracing/."},
};

Fd open_root(const Home& home) {
  Fd root(::open(home.root, O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  if (root && ::faccessat(root.get(), "events", F_OK, 0) != 0) root.reset();
  return root;
}

}  // namespace

std::optional<Tracefs> Tracefs::open() {
  Tracefs tracefs;
  for (const Home& home : kHomes) {
    tracefs.root_ = open_root(home);
    if (!tracefs.root_ && ::mount(home.type, home.mount_point, home.type, 0, nullptr) == 0) {
      // The descriptor keeps working, and the board's mounts are as they were however we end.
      tracefs.root_ = open_root(home);
      ::umount2(home.mount_point, MNT_DETACH);
    }
    if (tracefs.root_) return tracefs;
  }
  return std::nullopt;
}

bool Tracefs::has(const char* name) const { return ::faccessat(root_.get(), name, W_OK, 0) == 0; }

bool Tracefs::documents(std::string_view words) const {
  if (readme_.empty()) {
    if (Result<std::string> text = read("README")) readme_ = std::move(*text);
  }
  return readme_.find(words) != std::string::npos;
}

Fd Tracefs::open_to_read(const std::string& name) const {
  return Fd(::openat(root_.get(), name.c_str(), O_RDONLY | O_CLOEXEC));
}

Result<std::string> Tracefs::read(const std::string& name) const {
  const Fd file = open_to_read(name);
  if (!file) return system_error("cannot open " + name + " in tracefs");
  return read_all(file.get(), kMaxFileSize);
}

Result<EventFormat> Tracefs::event_format(const std::string& event) const {
  const Result<std::string> text = read("events/" + event + "/format");
  BOARDTAP_TRY(text);
  return EventFormat::parse(*text);
}

Result<uint64_t> Tracefs::event_id(const std::string& event) const {
  const Result<std::string> text = read("events/" + event + "/id");
  BOARDTAP_TRY(text);
  return leading_number(*text);
}

Status Tracefs::append(const char* name, const std::string& line) const {
  return write(name, O_APPEND, line);
}

Status Tracefs::replace(const char* name, const std::string& line) const {
  return write(name, O_TRUNC, line);
}

Status Tracefs::write(const char* name, int flags, const std::string& line) const {
  const Fd file(::openat(root_.get(), name, O_WRONLY | O_CLOEXEC | flags));
  if (!file) return system_error(std::string("cannot open ") + name + " in tracefs");
  // A list of pids on Linux 4.x never takes white space that no number follows.
  return write_all(file.get(), line.substr(0, line.find_last_not_of(' ') + 1) + "\n");
}

Fd Tracefs::open_stream(const std::string& name) const {
  return Fd(::openat(root_.get(), name.c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC));
}

std::vector<std::string> Tracefs::list(const char* folder) const {
  return list_directory(root_.get(), folder);
}

Status Tracefs::make_folder(const std::string& name) const {
  if (::mkdirat(root_.get(), name.c_str(), 0700) == 0) return ok();
  return system_error("cannot make " + name + " in tracefs");
}

void Tracefs::remove_folder(const std::string& name) const {
  ::unlinkat(root_.get(), name.c_str(), AT_REMOVEDIR);
}

}  // namespace boardtap::linux
