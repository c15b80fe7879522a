// Finding the file that this process has mapped.
#include "agent/process/mappings.h"

#include <gtest/gtest.h>
#include <linux/magic.h>
#include <sys/vfs.h>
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
  Mapping mapping = own_mapping();
  struct statfs system {};
  ASSERT_EQ(::statfs(mapping.path.c_str(), &system), 0);
  if (system.f_type == OVERLAYFS_SUPER_MAGIC || system.f_type == BTRFS_SUPER_MAGIC) {
    GTEST_SKIP() << "this file system has no one device";
  }
  EXPECT_TRUE(open_mapped_file(kEnded, mapping));
  mapping.device++;
  EXPECT_FALSE(open_mapped_file(kEnded, mapping));
}

}  // namespace
}  // namespace boardtap::agent::process
