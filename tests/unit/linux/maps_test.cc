// Parsing /proc/PID/maps, and finding the file that this process has mapped.
#include "linux/maps.h"

#include <gtest/gtest.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>

#include "linux/elf_file.h"

namespace boardtap::linux {
namespace {

TEST(Maps, KeepSpacesInPathsAndMarkDeletedFiles) {
  const std::vector<Mapping> all = parse_maps(
      "00400000-00401000 r-xp 00002000 fe:01 1234    /bin/a b (deleted)\n"
      "ffff8000-ffff9000 rw-s 00000000 00:00 0");
  ASSERT_EQ(all.size(), 2);
  EXPECT_EQ(map_files_name(all[0]), "map_files/400000-401000");
  EXPECT_EQ(all[0].offset, 0x2000);
  EXPECT_EQ(all[0].device, makedev(0xfe, 1));
  EXPECT_EQ(all[0].inode, 1234);
  EXPECT_EQ(all[0].path, "/bin/a b");
  EXPECT_TRUE(all[0].is_executable && all[0].is_deleted);
  EXPECT_FALSE(all[1].is_executable || all[1].is_deleted);
  EXPECT_EQ(all[1].path, "");
}

TEST(Maps, LeaveOutLinesThatMakeNoSense) {
  for (const char* line : {"", "1000", "1000-2000", "1000-2000 r-x", "1000-2000 r-xp 0 01 5 /a",
                           "2000-1000 r-xp 0 00:01 5 /a"}) {
    EXPECT_TRUE(parse_maps(line).empty()) << line;
  }
}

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
}  // namespace boardtap::linux
