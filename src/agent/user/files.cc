#include "agent/user/files.h"

#include <dirent.h>
#include <elf.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <climits>
#include <cstdlib>

#include "agent/process/elf_file.h"
#include "agent/program.h"
#include "wire/board_files.h"
#include "wire/codec.h"
#include "wire/frames.h"

namespace boardtap::agent::user {
namespace {

constexpr size_t kBlock = 65536;

// Opening a device can have effects of its own.
Fd open_regular(const std::string& path) {
  struct stat status {};
  if (::stat(path.c_str(), &status) != 0 || !S_ISREG(status.st_mode)) return {};
  return Fd(::open(path.c_str(), O_RDONLY | O_CLOEXEC));
}

std::optional<std::string> build_id_in(const Fd& file) {
  const auto elf = process::ElfFile::open(Fd(::fcntl(file.get(), F_DUPFD_CLOEXEC, 0)));
  return elf ? std::optional(elf->build_id()) : std::nullopt;
}

uint64_t checksum_of(const Fd& file) {
  uint64_t sum = 0;
  while (true) {
    const Result<std::string> block = read_all(file.get(), kBlock);
    if (!block || block->empty()) return sum;
    sum = sum * 0x100000001b3 + wire::crc32(*block);
  }
}

}  // namespace

Result<std::string> identity_of(const std::string& name) {
  const bool is_command = name.find('/') == std::string::npos;
  const std::string path = is_command ? search_path(name).value_or("") : name;
  const Fd file = open_regular(path);
  if (!file) return Error{"there is no such file"};

  // /proc reaches a program that is deleted or in a chroot, which its own name would not.
  char real[PATH_MAX];
  const bool has_name = ::realpath(path.c_str(), real) != nullptr && is_same_file(real, path);
  wire::FileIdentity identity{has_name ? real : path};
  if (struct stat status{}; ::fstat(file.get(), &status) == 0) identity.size = status.st_size;
  if (const std::optional<std::string> build_id = build_id_in(file)) {
    identity.build_id = *build_id;
    if (::pread(file.get(), &identity.machine, 2, offsetof(Elf32_Ehdr, e_machine)) != 2) {
      return system_error("cannot read " + path);
    }
    if (build_id->empty()) identity.checksum = checksum_of(file);
  }
  return wire::encode(identity);
}

Result<std::string> names_in(const std::string& folder) {
  DIR* listing = ::opendir(folder.c_str());
  if (listing == nullptr) return system_error("cannot open " + folder);
  std::vector<std::string> names;
  while (const dirent* entry = ::readdir(listing)) {
    if (entry->d_name[0] != '.') names.emplace_back(entry->d_name);
  }
  ::closedir(listing);
  return wire::encode(names);
}

Result<Fd> open_probed_file(const std::string& path, const std::string& build_id) {
  Fd file = open_regular(path);
  if (!file) return system_error("cannot open " + path + " to probe it");
  if (build_id_in(file) == build_id) return file;
  return Error{path + " is not the build that the script was compiled for",
               "compile it again against the board's own file"};
}

FileKey key_of(const std::string& path) {
  struct stat status {};
  return ::stat(path.c_str(), &status) == 0 ? FileKey(status.st_dev, status.st_ino) : FileKey();
}

bool is_same_file(const std::string& a, const std::string& b) {
  const FileKey key = key_of(a);
  return key != FileKey() && key == key_of(b);
}

}  // namespace boardtap::agent::user
