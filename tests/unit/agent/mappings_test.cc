// Finding the file that this process has mapped.
#include "agent/process/mappings.h"

#include <gtest/gtest.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>

#include "agent/process/elf_file.h"

namespace boardtap::agent::process {
namespace {

Mapping own_mapping() {
  const std::vector<Mapping> all = read_mappings(::getpid());
  const std::string path = std::filesystem::read_symlink("/proc/self/exe");
  const auto found = std::ranges::find(all, path, &Mapping::path);
  return found != all.end() ? *found : Mapping{};
}

TEST(MappedFile, HasTheSizeOfMoreThanItsSegments) {
  const std::optional<ElfFile> elf = ElfFile::open(open_mapped_file(::getpid(), own_mapping()));
  ASSERT_TRUE(elf);
  EXPECT_EQ(elf->size(), std::filesystem::file_size("/proc/self/exe"));
}

TEST(MappedFile, IsNotItsNamesakeOnAnotherDevice) {
  constexpr uint32_t kEnded = UINT32_MAX;
  // Unlike this program, it cannot be on a file system that has several devices.
  Mapping mapping;
  mapping.path = "/proc/version";
  struct stat status {};
  ASSERT_EQ(::stat(mapping.path.c_str(), &status), 0);
  mapping.inode = status.st_ino;
  mapping.device = status.st_dev;
  EXPECT_TRUE(open_mapped_file(kEnded, mapping));
  mapping.device++;
  EXPECT_FALSE(open_mapped_file(kEnded, mapping));
}

}  // namespace
}  // namespace boardtap::agent::process
