#include "linux/maps.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <sys/vfs.h>

#include <algorithm>
#include <cinttypes>
#include <cstdio>

#include "base/parse.h"
#include "linux/perf_ring.h"
#include "linux/proc.h"

namespace boardtap::linux {
namespace {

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
std::vector<Mapping> parse_maps(std::string_view text) {
  std::vector<Mapping> all;
  while (!text.empty()) {
    std::string_view line = take_until(text, '\n');
    Mapping mapping;
    const auto take_pair = [&](uint64_t& first, char separator, uint64_t& second) {
      first = take_number(line, 16);
      if (!line.starts_with(separator)) return false;
      line.remove_prefix(1);
      second = take_number(line, 16);
      return true;
    };
    if (!take_pair(mapping.start, '-', mapping.end) || mapping.end < mapping.start) continue;
    const std::string_view permissions = take_word(line);
    if (permissions.size() != mapping.permissions.size()) continue;
    std::ranges::copy(permissions, mapping.permissions.begin());
    mapping.is_executable = permissions[2] == 'x';
    mapping.offset = take_number(line, 16);
    uint64_t device[2];
    if (!take_pair(device[0], ':', device[1])) continue;
    mapping.device = makedev(static_cast<uint32_t>(device[0]), static_cast<uint32_t>(device[1]));
    mapping.inode = take_number(line);
    mapping.path = skip_blanks(line);
    mapping.is_deleted = remove_deleted_suffix(mapping.path);
    all.push_back(std::move(mapping));
  }
  return all;
}

std::vector<Mapping> read_mappings(uint32_t pid) {
  const Result<std::string> text = read_file(live_path(pid, "maps"), SIZE_MAX);
  return text ? parse_maps(*text) : std::vector<Mapping>();
}

std::string map_files_name(const Mapping& mapping) {
  char name[64];
  std::snprintf(name, sizeof name, "map_files/%" PRIx64 "-%" PRIx64, mapping.start, mapping.end);
  return name;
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
    return open_if_regular(live_path(pid, map_files_name(now)));
  }
  return {};
}

Mapping parse_mapping_record(std::string_view body, uint32_t* protection) {
  PerfFields fields(body);
  fields.next();  // The pid and the tid.
  Mapping mapping{fields.next()};
  mapping.end = mapping.start + fields.next();
  mapping.offset = fields.next();
  const auto major_number = fields.next<uint32_t>();
  mapping.device = makedev(major_number, fields.next<uint32_t>());
  mapping.inode = fields.next();
  fields.next();  // The inode's generation.
  if (protection != nullptr) *protection = PerfFields(fields).next<uint32_t>();
  fields.next();  // That, and the flags.
  mapping.path = fields.text();
  return mapping;
}

}  // namespace boardtap::linux
