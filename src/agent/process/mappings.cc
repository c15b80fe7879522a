#include "agent/process/mappings.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <cinttypes>
#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "agent/kernel/lines.h"

namespace boardtap::agent::process {
namespace {

constexpr std::string_view kDeleted = " (deleted)";

// Opening a device or a pipe that has taken a file's name could do anything.
Fd open_if_regular(const std::string& path, uint64_t inode) {
  struct stat status {};
  if (::stat(path.c_str(), &status) != 0 || !S_ISREG(status.st_mode)) return {};
  if (inode != 0 && status.st_ino != inode) return {};
  return Fd(::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
}

}  // namespace

// "00400000-00401000 r-xp 00000000 00:01 1234    /bin/app"
std::vector<Mapping> read_mappings(uint32_t pid) {
  std::vector<Mapping> all;
  const Result<std::string> text = read_file("/proc/" + std::to_string(pid) + "/maps", SIZE_MAX);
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
    rest = std::strchr(rest, ':');
    if (rest == nullptr) return;
    (void)std::strtoull(rest + 1, &rest, 16);
    mapping.inode = std::strtoull(rest, &rest, 10);
    std::string_view path = rest + std::strspn(rest, " ");
    if (path.ends_with(kDeleted)) path.remove_suffix(kDeleted.size());
    mapping.path = path;
    all.push_back(std::move(mapping));
  });
  return all;
}

Fd open_mapped_file(uint32_t pid, const Mapping& mapping) {
  if (!mapping.path.starts_with('/')) return {};
  const std::string folder = "/proc/" + std::to_string(pid);
  if (Fd file = open_if_regular(mapping.path, mapping.inode)) return file;
  if (Fd file = open_if_regular(folder + "/root" + mapping.path, mapping.inode)) return file;
  // By now the process may have something else there. An overlay can give one file two inodes.
  for (const Mapping& now : read_mappings(pid)) {
    if (now.inode != mapping.inode || now.path != mapping.path) continue;
    char range[48];
    std::snprintf(range, sizeof range, "%" PRIx64 "-%" PRIx64, now.start, now.end);
    return open_if_regular(folder + "/map_files/" + range, 0);
  }
  return {};
}

}  // namespace boardtap::agent::process
