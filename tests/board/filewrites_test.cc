// The tool filewrites, on real file systems whose devices are in the board's memory.
#include <regex>

#include "support/board.h"

namespace boardtap::test {
namespace {

using testing::AllOf;
using testing::ContainsRegex;
using testing::HasSubstr;
using testing::Not;

constexpr const char* kMount = R"(set -e
    for module in $(cat /etc/storage-modules); do
      case $module in
        */nandsim.ko) insmod $module second_id_byte=0x33 parts=64,256 ;;
        */ubi.ko) insmod $module mtd=1 ;;
        *) insmod $module ;;
      esac
    done
    truncate -s 4M /tmp/storage.disk; losetup /dev/loop6 /tmp/storage.disk
    mke2fs -b 4096 /dev/loop6 >/dev/null; ./known volume
    mkdir -p /tmp/storage/ext4 /tmp/storage/jffs2 /tmp/storage/ubifs; cd /tmp/storage
    mount -t ext4 /dev/loop6 ext4; mount -t jffs2 mtd0 jffs2; mount -t ubifs ubi0:v ubifs; sync)";

// Other tests would see the modules and their tracepoints.
constexpr const char* kUnmount = R"(
    umount /tmp/storage/ext4 /tmp/storage/jffs2 /tmp/storage/ubifs; losetup -d /dev/loop6
    rm -r /tmp/storage /tmp/storage.disk
    for module in $(tac /etc/storage-modules); do rmmod $(basename $module .ko); done)";

class Filewrites : public BoardTest {
 protected:
  void TearDown() override { EXPECT_THAT(shell(kUnmount), Prints("")); }

  static Outcome with_known(Words words, const std::string& command) {
    words.insert(words.begin(), {"run", "-t", target()});
    words.insert(words.end(), {"--push", program(board(), "known"), "-c", command});
    return run_boardtap(words);
  }
  static auto Row(int bytes, const std::string& type, const std::string& file) {
    return ContainsRegex("\n +" + std::to_string(bytes) + " +0 +[0-9]+ known +[0-9:]+ +" + type +
                         " +/tmp/storage/" + type + "/" + file + "\n");
  }
  static long on_disk() {
    return 512 * std::stol(shell("awk '{print $7}' /sys/block/loop6/stat").out);
  }
};
ON_ONE_BOARD(Filewrites, "armv7");

TEST_P(Filewrites, CountsWhatReachesStorage) {
  ASSERT_THAT(with_known({"-e", "probe begin {}"}, kMount), Prints(""));
  const long before = on_disk();
  const Outcome outcome = with_known(
      {"filewrites"},
      "./known write /tmp/storage /tmp/storage/ext4 /tmp/storage/jffs2 /tmp/storage/ubifs && sync");
  ASSERT_EQ(outcome.status, 0) << outcome;
  EXPECT_THAT(outcome.err, Not(HasSubstr("warning")));
  for (const char* type : {"ext4", "ubifs"}) {
    EXPECT_THAT(
        outcome.out,
        AllOf(Row(3 * 4096, type, "synced-3"), Row(4096, type, "overwritten-1"),
              Row(2 * 4096, type, "mapped-2"), Not(HasSubstr(std::string(type) + "/deleted-0"))));
  }
  EXPECT_THAT(outcome.out, Row(5 * 4096, "ext4", "direct-5"));
  // JFFS2 caches no write.
  EXPECT_THAT(outcome.out,
              AllOf(Row(1000, "jffs2", "overwritten-1"), Row(4096, "jffs2", "deleted-0")));
  EXPECT_THAT(outcome.out, AllOf(ContainsRegex("[1-9][0-9]* mtd0\n"),
                                 ContainsRegex("[1-9][0-9]* mtd1\n"), Not(HasSubstr("tmpfs"))));

  // The file system can also write just before the run, or just after it.
  std::smatch total;
  ASSERT_TRUE(std::regex_search(outcome.out, total, std::regex("\n +([0-9]+) 7:6\n"))) << outcome;
  EXPECT_GT(std::stol(total[1]), (3 + 1 + 2 + 5) * 4096);
  EXPECT_LE(std::stol(total[1]), on_disk() - before);

  const Outcome bare =
      with_known({"filewrites", "--without", "bpf,debug-files"},
                 "./known write /tmp/storage/ext4 && stat -c %i /tmp/storage/ext4/synced-3");
  ASSERT_EQ(bare.status, 0) << bare;
  EXPECT_THAT(bare.out, AllOf(ContainsRegex("\n +12288 +0 +[0-9]+ known +7:6 +. +inode " +
                                            std::to_string(std::stol(bare.out)) + "\n"),
                              ContainsRegex("\n +20480 +0 +[0-9]+ known +7:6 +. +.O_DIRECT.\n")));
}

}  // namespace
}  // namespace boardtap::test
