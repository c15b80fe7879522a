#include "agent/process/mappings.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <sys/vfs.h>

#include <cinttypes>
#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "agent/kernel/lines.h"
#include "agent/process/live_thread.h"

namespace boardtap::agent::process {
namespace {

constexpr std::string_view kDeleted = " (deleted)";

// On these, stat() gives the device of a layer or a subvolume, and a mapping that of the whole.
bool has_many_devices(const std::string& path) {
  struct statfs system {};
  if (::statfs(path.c_str(), &system) != 0) return false;
  const auto type = static_cast<uint32_t>(system.f_type);
  return type == OVERLAYFS_SUPER_MAGIC || type == BTRFS_SUPER_MAGIC;
}

// Opening a device or a pipe that has taken a file's name could do anything.
Fd open_if_regular(const std::string& path, uint64_t inode = 0, uint64_t device = 0) {
  struct stat status {};
  if (::stat(path.c_str(), &status) != 0 || !S_ISREG(status.st_mode)) return {};
  if (inode != 0 && status.st_ino != inode) return {};
  if (device != 0 && status.st_dev != device && !has_many_devices(path)) return {};
  return Fd(::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
}

}  // namespace

// "00400000-00401000 r-xp 00000000 00:01 1234    /bin/app"
std::vector<Mapping> read_mappings(uint32_t pid) {
  std::vector<Mapping> all;
  const Result<std::string> text = read_file(live_path(pid, "maps"), SIZE_MAX);
  if (!text) return all;
  for_each_line(*text, [&](const std::string& line) {
    Mapping mapping;
    char* rest = nullptr;
    mapping.start = std::strtoull(line.c_str(), &rest, 16);
    if (*rest != '-') return;
    mapping.end = std::strtoull(rest + 1, &rest, 16);
    if (std::strlen(rest) < sizeof " r-xp") return;
    mapping.is_executable = rest[3] == 'x';
    mapping.offset = std::strtoull(rest + 5, &rest, 16);
    const auto major_number = static_cast<uint32_t>(std::strtoul(rest, &rest, 16));
    if (*rest != ':') return;
    const auto minor_number = static_cast<uint32_t>(std::strtoul(rest + 1, &rest, 16));
    mapping.device = makedev(major_number, minor_number);
    mapping.inode = std::strtoull(rest, &rest, 10);
    std::string_view path = rest + std::strspn(rest, " ");
    mapping.is_deleted = path.ends_with(kDeleted);
    if (mapping.is_deleted) path.remove_suffix(kDeleted.size());
    mapping.path = path;
    all.push_back(std::move(mapping));
  });
  return all;
}

std::string link_to(uint32_t pid, const Mapping& mapping) {
  char name[64];
  std::snprintf(name, sizeof name, "map_files/%" PRIx64 "-%" PRIx64, mapping.start, mapping.end);
  return live_path(pid, name);
}

Fd open_mapped_file(uint32_t pid, const Mapping& mapping) {
  if (!mapping.path.starts_with('/')) return {};
  // perf's paths start at the process's root, and those of /proc at the reader's. Two images of one
  // system have the same inodes under the same paths, so the process's own comes first.
  for (const std::string& path : {live_path(pid, "root" + mapping.path), mapping.path}) {
    if (Fd file = open_if_regular(path, mapping.inode, mapping.device)) return file;
  }
  // By now the process may have something else there. An overlay can give one file two inodes.
  for (const Mapping& now : read_mappings(pid)) {
    if (now.inode != mapping.inode || !now.path.ends_with(mapping.path)) continue;
    return open_if_regular(link_to(pid, now));
  }
  return {};
}

}  // namespace boardtap::agent::process
