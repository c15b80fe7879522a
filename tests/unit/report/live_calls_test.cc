// From the records that the script of `boardtap syscalls` prints to what the user sees.
#include <gmock/gmock.h>

#include <algorithm>
#include <random>
#include <set>

#include "arch/host/system_call_table.h"
#include "base/failure.h"
#include "report/live/call_follower.h"
#include "report/live/call_selection.h"

namespace boardtap::report {
namespace {

using namespace std::string_literals;
using arch::Cpu;
using testing::AllOf;
using testing::Contains;
using testing::ElementsAre;
using testing::EndsWith;
using testing::HasSubstr;
using testing::Not;

std::string little(uint64_t value, size_t size) {
  return {reinterpret_cast<const char*>(&value), size};
}

// What every record starts with.
std::string note(char mark, uint64_t time, uint64_t tid = 0) {
  return little(mark, 4) + little(tid, 4) + little(time, 8);
}

struct Made {
  int64_t key = 0;
  std::array<int64_t, 6> words{};
  std::array<std::string, 5> slots;  // Three texts, each after "=" or "+", and then bytes.
  int64_t tid = 7;

  std::string record(char mark, uint64_t time, int64_t result = 0, size_t word_size = 4) const {
    std::string bytes;
    for (size_t slot = 0; slot < slots.size(); slot++) {
      const std::string& seen = slots[slot];
      if (slot < wire::kData && !seen.empty()) {
        bytes += 't' + little(slot, 1) + little(seen.size() - (seen[0] == '+' ? 1 : 0), 2) +
                 (seen.c_str() + 1) + '\0';
      }
      for (size_t at = 0; slot >= wire::kData && at < seen.size(); at += 32) {
        const std::string part = seen.substr(at, 32);
        bytes += 'b' + little(slot, 1) + little((part.size() + 7) / 8, 6) + part +
                 std::string(32 - part.size(), '\0');
      }
    }
    bytes += note(mark, time, tid);
    if (mark == 'R') return bytes + little(result, 8) + little(key, 4);
    bytes += little(key, 4) + little(7, 4);
    for (const int64_t word : words) bytes += little(word, word_size);
    return bytes + "a\033b\0"s;
  }
};

std::string shown(Cpu cpu, const Made& call, int64_t result = 0) {
  const std::string line = CallFollower(cpu, {}).read(
      call.record('E', 0, 0, arch::traits(cpu).word_size) + call.record('R', 0, result));
  const size_t start = line.find("/7 ") + 3;
  return line.substr(start, line.rfind(" <") - start);
}

TEST(LiveCalls, ReadEachAbisNumbersAndPairs) {
  EXPECT_EQ(shown(Cpu::Arm, {194, {3, 0xbad, 5, 1}}), "ftruncate64(3, 4294967301) = 0");
  EXPECT_EQ(shown(Cpu::Arm64, {wire::kCompatCall + 194, {3, 0xbad, 5, 1}}),
            "ftruncate64(3, 4294967301) = 0");
  EXPECT_EQ(shown(Cpu::Arm64, {46, {3, 0x100000005}}), "ftruncate(3, 4294967301) = 0");
  EXPECT_EQ(shown(Cpu::Arm, {19, {3, 0xfffffff9, 1}}, -22),
            "lseek(3, -7, SEEK_CUR) = -1 EINVAL (Invalid argument)");
  EXPECT_EQ(shown(Cpu::Arm, {45}, 0xb6f00000), "brk(NULL) = 0xb6f00000");
}

TEST(LiveCalls, NameFlagsAndKeepTheBitsThatHaveNoName) {
  EXPECT_EQ(shown(Cpu::Arm, {5, {0x1000, 04010000 | 0x40000002, 0777}, {"+/a"}}),
            R"(open("/a"..., O_RDWR|O_SYNC|0x40000000) = 0)");
  EXPECT_EQ(shown(Cpu::Arm, {5, {0x1000, 020040001, 0600}}),
            "open(0x1000, O_WRONLY|O_TMPFILE, 0600) = 0");
  EXPECT_EQ(shown(Cpu::Arm, {54, {3, 0xc0045627}}), "ioctl(3, 0xc0045627, 0) = 0");
}

TEST(LiveCalls, ShowWhatPointersPointAt) {
  const std::string six = "\x0a\0\0\x50\0\0\0\0\xfe\x80"s + std::string(12, '\0') + "\0\1"s;
  EXPECT_EQ(shown(Cpu::Arm, {283, {3, 0x1000, 28}, {"", "", "", "", six}}),
            "connect(3, {AF_INET6, fe80::1, 80}, 28) = 0");
  EXPECT_EQ(shown(Cpu::Arm, {282, {3, 0x1000, 5}, {"", "", "", "", "\1\0\0abcd"s}}),
            R"(bind(3, {AF_UNIX, @"ab"}, 5) = 0)");
  const Made read{3, {0, 0x1000, 99}, {"", "", "", "old and new"}};
  EXPECT_EQ(shown(Cpu::Arm, read, 3), R"(read(0, "old", 99) = 3)");
  EXPECT_THAT(shown(Cpu::Arm, read, -11), HasSubstr("read(0, 0x1000, 99) = -1 EAGAIN"));
  EXPECT_EQ(shown(Cpu::Arm, {162, {0x1000}, {"", "", "", "\2\0\0\0\5\0\0\0"s}}),
            "nanosleep([2.000000005], NULL) = 0");
}

TEST(LiveCalls, AnnounceASlowCallAndPairItAcrossOtherThreads) {
  CallFollower follower(Cpu::Arm, {});
  const Made pause{29};
  const Made other{.key = 20, .tid = 8};
  std::string out;
  for (const char byte : pause.record('E', 1000) + other.record('E', 2000) +
                             other.record('R', 5000, 7) + note('T', 0x20000000) +
                             pause.record('R', 2'000'001'000, -514)) {
    out += follower.read({&byte, 1});
  }
  EXPECT_EQ(out + follower.finish(),
            "  0.000001 a\\x1bb/8 getpid() = 7 <0.000003>\n"
            "  0.000000 a\\x1bb/7 pause() <unfinished>\n"
            "  0.000000 a\\x1bb/7 <resumed> pause() = ? ERESTARTNOHAND (Interrupted by a signal) "
            "<2.000000>\n");
}

TEST(LiveCalls, EndAnExecThatChangesItsThreadsId) {
  CallFollower follower(Cpu::Arm, {.process = 7});
  EXPECT_THAT(follower.read(Made{.key = 11, .words = {0x1000}, .tid = 8}.record('E', 0) +
                            note('X', 1, 7) + note('P', 1000, 7) + little(8, 4) + "/bin/x\0"s),
              EndsWith("execve(\"/bin/x\", NULL, NULL) = 0 <0.000001>\n"));
  const std::string ticks = note('T', 3000) + note('T', 4000);
  follower.read(ticks + note('F', 5000, 9) + note('X', 6000, 7) + ticks);
  EXPECT_FALSE(follower.has_ended());
  follower.read(note('X', 7000, 9) + ticks);
  EXPECT_TRUE(follower.has_ended());
}

TEST(LiveCalls, GiveJsonTheSignOfEachType) {
  const Made call{54, {0xffffffff, 0xc0045627, 0xbe000000}};
  EXPECT_THAT(
      CallFollower(Cpu::Arm, {.json = true}).read(call.record('E', 5) + call.record('R', 8, -9)),
      AllOf(HasSubstr(R"("arguments":{"fd":-1,"request":3221509671,"argp":3187671040})"),
            EndsWith(R"("result":-9,"error":"EBADF","duration_ns":3})"
                     "\n")));
}

TEST(LiveCalls, SurviveAnyRecord) {
  std::mt19937_64 random(1);
  const auto& calls = arch::system_calls(Cpu::Arm64);
  CallFollower text(Cpu::Arm64, {});
  CallFollower json(Cpu::Arm64, {.json = true});
  for (size_t round = 0; round < 5 * calls.size(); round++) {
    Made call{calls[round % calls.size()].key};
    for (int64_t& word : call.words) word = static_cast<int64_t>(random() >> random() % 64);
    for (std::string& slot : call.slots) {
      slot = std::string(random() % 60, static_cast<char>(random() % 17))
                 .replace(0, 2, {"\1\2\12\20"[random() % 4], '\0'});
      slot.resize(random() % 3 == 0 ? random() % (slot.size() + 1) : slot.size());
    }
    const std::string records =
        call.record('E', 0, 0, 8) + call.record('R', 1, static_cast<int64_t>(random() % 99) - 9);
    for (CallFollower* follower : {&text, &json}) {
      ASSERT_EQ(std::ranges::count(follower->read(records), '\n'), 1);
    }
  }
  EXPECT_THROW(text.read(note('?', 1, 1)), Failure);
}

TEST(LiveCalls, AddUpTheTalliesOfOneName) {
  const auto tally = [](int64_t key, uint64_t longest) {
    std::string bytes = note('S', 0) + little(key, 4);
    for (const uint64_t sum : {3, 1, 2, 50}) bytes += little(sum, 8);
    return bytes + little(longest, 8);
  };
  CallFollower follower(Cpu::Arm64, {.calls = {"read"}, .json = true, .summary = true});
  EXPECT_EQ(follower.read(tally(63, 30) + tally(wire::kCompatCall + 3, 40) + tally(64, 1)), "");
  EXPECT_EQ(follower.finish(), R"({"call":"read","calls":6,"errors":2,"total_ns":100,"max_ns":40})"
                               "\n");
}

TEST(CallSelection, TakesNamesWildcardsAndClasses) {
  EXPECT_THAT(select_calls({"trace=pread,open*", "!open_*"}),
              ElementsAre("open", "openat", "openat2", "pread64"));
  EXPECT_THAT(select_calls({"mmap"}), ElementsAre("mmap", "mmap2"));
  EXPECT_THAT(select_calls({"%file"}), AllOf(Contains("statx"), Not(Contains("fgetxattr"))));
  EXPECT_THAT(select_calls({"!read,write"}), AllOf(Contains("close"), Not(Contains("write"))));
  for (const char* wrong : {"", "opne", "read,,write", "!*", "%files"}) {
    EXPECT_THROW(select_calls({wrong}), Failure) << wrong;
  }
}

TEST(CallTable, GivesEachNumberOnceAndNoCallOverSixWords) {
  std::set<int64_t> keys;
  for (const arch::SystemCall& call : arch::system_calls(Cpu::Arm64)) {
    EXPECT_TRUE(keys.insert(call.key).second) << call.name;
    for (const arch::CallParameter& each : call.parameters) {
      const bool is_pair = each.argument.kind == wire::CallArgument::Kind::Wide && call.is_32_bit;
      EXPECT_LT(each.argument.word + (is_pair ? 1 : 0), 6) << call.name;
    }
  }
  const auto name_of = [](Cpu cpu, int64_t key) {
    const arch::SystemCall* call = arch::find_system_call(cpu, key);
    return call != nullptr ? call->name : "";
  };
  EXPECT_EQ(name_of(Cpu::Arm, 0xf0005), "set_tls");
  EXPECT_EQ(name_of(Cpu::Arm64, 221), "execve");
  EXPECT_EQ(name_of(Cpu::Arm, 467), "open_tree_attr");
  EXPECT_EQ(name_of(Cpu::Arm64, 471), "rseq_slice_yield");
}

TEST(LostCalls, AreCountedAsCallsAndNotAsRecords) {
  const Made read{63};
  const Made write{64};
  // A whole call, an entry with no return, and a return with no entry.
  const std::string records = read.record('E', 1, 0, 8) + read.record('R', 2) +
                              read.record('E', 3, 0, 8) + write.record('R', 9);
  CallFollower counted(Cpu::Arm64, {});
  counted.read(records + note('N', 10));
  EXPECT_THAT(counted.describe_loss(16).message, HasSubstr("lost 8 calls, and the end of 1 more:"));
  // With no BPF, the script counts only the entries that arrive.
  CallFollower uncounted(Cpu::Arm64, {});
  uncounted.read(records + note('N', 2));
  EXPECT_THAT(uncounted.describe_loss(16).message, HasSubstr("lost up to 8 calls of any process"));
}

}  // namespace
}  // namespace boardtap::report
