// From the records that the script of `boardtap syscalls` prints to what the user sees.
#include <fmt/core.h>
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

struct Made {
  int64_t key = 0;
  std::array<int64_t, 6> words{};
  std::array<std::string, 5> slots;
  int64_t tid = 7;

  std::string record(char mark, uint64_t time, int64_t result = 0) const {
    std::string text = fmt::format("{}{:x} 7 {:x} {:x}", mark, time, tid, key);
    for (const uint64_t word : words) text += fmt::format(" {:x}", word);
    text += fmt::format(" {:x}", static_cast<uint64_t>(result)) + "\0a\033b\0"s;
    for (const std::string& slot : slots) text += slot + '\0';
    return text;
  }
};

std::string as_words(std::string bytes) {
  bytes.resize((bytes.size() + 7) / 8 * 8);
  std::string text;
  for (size_t i = 0; i < bytes.size(); i++) text += fmt::format("{:02x}", uint8_t(bytes[i ^ 7]));
  return text;
}

std::string shown(Cpu cpu, const Made& call, int64_t result = 0) {
  const std::string line =
      CallFollower(cpu, {}).read(call.record('E', 0) + call.record('R', 0, result));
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
  EXPECT_EQ(shown(Cpu::Arm, {283, {3, 0x1000, 28}, {"", "", "", "", as_words(six)}}),
            "connect(3, {AF_INET6, fe80::1, 80}, 28) = 0");
  EXPECT_EQ(shown(Cpu::Arm, {282, {3, 0x1000, 5}, {"", "", "", "", as_words("\1\0\0abcd"s)}}),
            R"(bind(3, {AF_UNIX, @"ab"}, 5) = 0)");
  const Made read{3, {0, 0x1000, 99}, {"", "", "", as_words("old and new")}};
  EXPECT_EQ(shown(Cpu::Arm, read, 3), R"(read(0, "old", 99) = 3)");
  EXPECT_THAT(shown(Cpu::Arm, read, -11), HasSubstr("read(0, 0x1000, 99) = -1 EAGAIN"));
  EXPECT_EQ(shown(Cpu::Arm, {162, {0x1000}, {"", "", "", as_words("\2\0\0\0\5\0\0\0"s)}}),
            "nanosleep([2.000000005], NULL) = 0");
}

TEST(LiveCalls, AnnounceASlowCallAndPairItAcrossOtherThreads) {
  CallFollower follower(Cpu::Arm, {});
  const Made pause{29};
  const Made other{.key = 20, .tid = 8};
  std::string out;
  for (const char byte : pause.record('E', 1000) + other.record('E', 2000) +
                             other.record('R', 5000, 7) + "T20000000\0"s +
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
                            "X1 7 7\0P3e8 8 7\0/bin/x\0"s),
              EndsWith("execve(\"/bin/x\", NULL, NULL) = 0 <0.000001>\n"));
  const std::string ticks = "T3000\0T4000\0"s;
  follower.read(ticks + "F5000 7 9\0X6000 7 7\0"s + ticks);
  EXPECT_FALSE(follower.has_ended());
  follower.read("X7000 9 9\0"s + ticks);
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
      slot = as_words(std::string(random() % 60, static_cast<char>(random() % 17))
                          .replace(0, 2, {"\1\2\12\20"[random() % 4], '\0'}));
      slot.resize(random() % 3 == 0 ? random() % (slot.size() + 1) : slot.size());
    }
    const std::string records =
        call.record('E', 0) + call.record('R', 1, static_cast<int64_t>(random() % 99) - 9);
    for (CallFollower* follower : {&text, &json}) {
      ASSERT_EQ(std::ranges::count(follower->read(records), '\n'),
                calls[round % calls.size()].never_returns ? 2 : 1);
    }
  }
  EXPECT_THROW(text.read("?"), Failure);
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
  const std::string records =
      read.record('E', 1) + read.record('R', 2) + read.record('E', 3) + write.record('R', 9);
  CallFollower counted(Cpu::Arm64, {});
  counted.read(records + "Na\0"s);
  EXPECT_THAT(counted.describe_loss(16).message,
              HasSubstr("lost 7 calls, and the start or end of 2 more:"));
  // With no BPF, the script counts only the entries that arrive.
  CallFollower uncounted(Cpu::Arm64, {});
  uncounted.read(records + "N2\0"s);
  EXPECT_THAT(uncounted.describe_loss(16).message, HasSubstr("lost up to 7 calls of any process"));
}

}  // namespace
}  // namespace boardtap::report
