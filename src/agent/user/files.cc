#include "agent/user/files.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <climits>
#include <cstdlib>

#include "agent/core/liveness.h"
#include "agent/process/fingerprint.h"
#include "agent/process/program.h"
#include "agent/user/scope.h"
#include "linux/elf_file.h"
#include "linux/maps.h"
#include "linux/proc.h"
#include "wire/protocol/fingerprint.h"

namespace boardtap::agent::user {
namespace {

std::optional<linux::ElfFile> elf_in(const Fd& file) {
  return linux::ElfFile::open(Fd(::fcntl(file.get(), F_DUPFD_CLOEXEC, 0)));
}

// Where a link in /proc says that its deleted file was. Empty for any other.
std::string former_path_of(const std::string& link) {
  std::string target = link_target(link);
  return linux::remove_deleted_suffix(target) ? target : "";
}

uint64_t checksum_of(const Fd& file) {
  wire::Checksum sum;
  while (true) {
    const Result<std::string> block = read_all(file.get(), wire::Checksum::kBlock);
    if (!block || block->empty()) return sum.value();
    sum.add(*block);
  }
}

// Gathers links to files other than the one at a path, one for each.
class Others {
 public:
  explicit Others(const std::string& path) : seen_{FileKey(), key_of(path)} {}

  void add(const std::string& link) {
    const FileKey key = key_of(link);
    if (std::ranges::count(seen_, key) != 0) return;
    seen_.push_back(key);
    links.push_back(link);
  }

  std::vector<std::string> links;

 private:
  std::vector<FileKey> seen_;
};

void add_mapped(Others& others, const std::string& path, bool is_any_copy, uint32_t only) {
  for (const uint32_t pid : only != 0 ? family_of(only) : linux::process_ids()) {
    Heartbeat::beat();
    for (const linux::Mapping& mapping : linux::read_mappings(pid)) {
      const bool is_named =
          is_any_copy ? mapping.path.ends_with(path) : mapping.is_deleted && mapping.path == path;
      if (is_named && mapping.is_executable)
        others.add(linux::live_path(pid, linux::map_files_name(mapping)));
    }
  }
}

}  // namespace

// Opening a device can have effects of its own.
Fd open_regular(const std::string& name) {
  const std::string path = linux::live_path(name);
  struct stat status {};
  if (::stat(path.c_str(), &status) != 0 || !S_ISREG(status.st_mode)) return {};
  return Fd(::open(path.c_str(), O_RDONLY | O_CLOEXEC));
}

std::string fingerprint_of(const Fd& file) {
  const std::optional<linux::ElfFile> elf = elf_in(file);
  return elf ? process::fingerprint_of(*elf) : "";
}

Result<wire::FileIdentity> identify(const std::string& name) {
  const bool is_command = name.find('/') == std::string::npos;
  const std::string path = is_command ? search_path(name).value_or("") : linux::live_path(name);
  const Fd file = open_regular(path);
  if (!file) return Error{"there is no such file"};

  // /proc reaches a program that is deleted or in a chroot, which its own name would not.
  char real[PATH_MAX];
  const bool has_name = ::realpath(path.c_str(), real) != nullptr && is_same_file(real, path);
  wire::FileIdentity identity{has_name ? real : is_command ? path : name};
  if (!has_name) identity.former_path = former_path_of(path);
  if (struct stat status{}; ::fstat(file.get(), &status) == 0) identity.size = status.st_size;
  if (const std::optional<linux::ElfFile> elf = elf_in(file)) {
    identity.build_id = elf->build_id();
    identity.machine = elf->machine();
    if (identity.build_id.empty()) identity.checksum = checksum_of(file);
  }
  return identity;
}

std::vector<std::string> replaced_at(const std::string& path, uint32_t pid) {
  Others others(path);
  add_mapped(others, path, false, pid);
  return std::move(others.links);
}

bool is_gone_copy(const std::string& path) {
  return path.starts_with("/proc/") && path.find("/map_files/") != std::string::npos &&
         key_of(path) == FileKey();
}

std::string gone_copy_warning(const std::string& path) {
  return "the replaced file " + path + " is not probed, since that process has ended";
}

wire::FileIdentities other_copies(const wire::AskOtherCopies& question) {
  const auto& [path, pid, is_any_copy] = question;
  Others others(path);
  // These come first, since they outlast the processes.
  for (const uint32_t fd : is_any_copy ? linux::own_descriptors() : std::vector<uint32_t>()) {
    const std::string link = "/proc/self/fd/" + std::to_string(fd);
    if (link_target(link).ends_with(path) || former_path_of(link).ends_with(path)) {
      others.add(link);
    }
  }
  add_mapped(others, path, is_any_copy, pid);
  std::vector<wire::FileIdentity> all;
  for (const std::string& link : others.links) {
    if (Result<wire::FileIdentity> identity = identify(link)) all.push_back(std::move(*identity));
  }
  return {std::move(all)};
}

Result<Fd> open_probed_file(const std::string& path, const std::string& fingerprint) {
  Fd file = open_regular(path);
  if (!file) return system_error("cannot open " + path + " to probe it");
  if (fingerprint_of(file) == fingerprint) return file;
  return Error{path + " is not the build that the script was compiled for",
               "compile it again against the board's own file"};
}

Status check_unmarked_files(const wire::Plan& plan) {
  std::vector<std::string> checked;
  for (const wire::Handler& handler : plan.handlers) {
    if (!handler.site.is_stub()) continue;
    const wire::UserProbe& site = *handler.site.user();
    if (std::ranges::count(checked, site.path) != 0) continue;
    checked.push_back(site.path);
    if (!site.build_id.starts_with(wire::kCodeSumMark)) continue;
    const Result<Fd> file = open_probed_file(site.path, site.build_id);
    if (!file && !is_gone_copy(site.path)) return file.error();
  }
  return ok();
}

// A path may have spaces, and may name another file by the time that the kernel looks.
std::string uprobe_place(int file, uint64_t offset, uint64_t semaphore) {
  return "/proc/self/fd/" + std::to_string(file) + ":" + std::to_string(offset) +
         (semaphore != 0 ? "(" + std::to_string(semaphore) + ")" : "");
}

FileKey key_of(const std::string& path) {
  struct stat status {};
  return ::stat(linux::live_path(path).c_str(), &status) == 0
             ? FileKey(status.st_dev, status.st_ino)
             : FileKey();
}

bool is_same_file(const std::string& a, const std::string& b) {
  const FileKey key = key_of(a);
  return key != FileKey() && key == key_of(b);
}

}  // namespace boardtap::agent::user
