// Choosing the events of a recording, and making sense of the board's files.
#include <gmock/gmock.h>
#include <sched.h>

#include <random>

#include "base/failure.h"
#include "session/record/events.h"
#include "session/record/state.h"
#include "wire/protocol/codec.h"

namespace boardtap::session {
namespace {

using namespace std::string_literals;
using testing::ElementsAre;
using testing::FieldsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::ThrowsMessage;
using Words = std::vector<std::string>;

Words chosen(const Words& lists, const std::string& filter = "") {
  const std::string available =
      "sched:sched_switch\nsched:sched_stat_runtime\nirq:softirq_entry\nboardtap:bt9_0\n";
  Words names;
  for (const wire::ChosenEvent& event :
       choose_events(parse_event_lists(lists, filter), available)) {
    names.push_back(event.name + (event.filter.empty() ? "" : " " + event.filter));
  }
  return names;
}

TEST(RecordEvents, AreNamedInSeveralWays) {
  for (const char* list : {"sched:sched_switch", "sched/*switch", "sched_switch", "scheduling"}) {
    EXPECT_THAT(chosen({list}), ElementsAre("sched/sched_switch")) << list;
  }
  EXPECT_THAT(chosen({"irq, interrupts"}), ElementsAre("irq/softirq_entry"));
  EXPECT_THAT(chosen({"*"}),
              ElementsAre("irq/softirq_entry", "sched/sched_stat_runtime", "sched/sched_switch"));
}

TEST(RecordEvents, KeepAHitThatAnyListAsksFor) {
  EXPECT_THAT(chosen({"irq if vec == 1", "irq if vec == 2"}),
              ElementsAre("irq/softirq_entry (vec == 1) || (vec == 2)"));
  EXPECT_THAT(chosen({"irq if vec == 1", "irq"}), ElementsAre("irq/softirq_entry"));
  EXPECT_THAT(chosen({"irq if a ~ \"x, if y\""}, "b"),
              ElementsAre("irq/softirq_entry (a ~ \"x, if y\") && (b)"));
}

TEST(RecordEvents, ThatMatchNothingAreErrors) {
  const auto fails = [](const std::string& list, const std::string& text) {
    EXPECT_THAT([&] { chosen({list}); }, ThrowsMessage<Failure>(HasSubstr(text))) << list;
  };
  fails("irq,sched:swtich", "matches 'sched:swtich'");
  fails("block", "no event of the preset 'block'");
  fails("irq,", "commas between them");
  fails("probe begin {}", "commas between them");
  fails("irq if", "no filter after 'if'");
}

TEST(RecordState, ComesFromProc) {
  const recording::State state =
      state_from({{"/proc/12/task/13/stat",
                   "13 (a) b\n) S 1 12 12 0 -1 4194560 0 0 0 0 0 0 0 0 -51 0 2 0 5 0 0 0 0 0 0 0 0 "
                   "0 0 0 0 0 0 0 "
                   "17 1 50\n"},
                  {"/proc/12/exe", "/bin/a b"},
                  {"/proc/12/exe.head", "\177ELF\1"},
                  {"/proc/12/cmdline", "a\0\0-x\0"s},
                  {"/proc/12/maps", "10000-12000 r-xp 00003000 00:02 77    /bin/a b\n"},
                  {"/proc/12/fd/0", "pipe:[5]"},
                  {"/proc/12/fdinfo/0", "pos:\t0\nflags:\t02000001\n"},
                  {"/proc/interrupts",
                   "    CPU0  CPU1\n 27:  5  0  GIC-0  33 Level     uart pl011, b\n 28:  0  0  "
                   "GIC-0  34 Edge    "
                   "\nIPI0:  0  0  CPU wakeup\n"},
                  {"/proc/net/dev", "Inter-| Receive\n  eth0: 1 2\n"},
                  {"/sys/class/net/eth0/address", "52:54\n"},
                  {wire::kAddressList, "eth0:1 10.0.2.15\n"},
                  {"/proc/net/if_inet6", "fe800000000000000000000000000001 02 40 20 80     eth0\n"},
                  {"/proc/diskstats", " 179       2 mmcblk0p2 53 0 9\n"},
                  {"/proc/modules", "loop 32768 0 - Live 0xbf000000 (E)\n"}},
                 5);
  EXPECT_THAT(state.threads, ElementsAre(FieldsAre(5, recording::Thread::Change::Found, 13, 12, 1,
                                                   "a) b\n", false, 4, 'S', 49, 1)));
  EXPECT_THAT(state.processes, ElementsAre(FieldsAre(12, "/bin/a b", Words{"a", "", "-x"})));
  EXPECT_THAT(state.mappings,
              ElementsAre(FieldsAre(12, 0x10000, 0x12000, 0x3000, "r-xp", 77, "/bin/a b")));
  EXPECT_THAT(state.files, ElementsAre(FieldsAre(12, 0, 02000001, "pipe:[5]")));
  EXPECT_THAT(state.interrupts,
              ElementsAre(FieldsAre(27, "GIC-0", "uart pl011, b"), FieldsAre(28, "GIC-0", "")));
  EXPECT_THAT(state.interfaces,
              ElementsAre(FieldsAre("eth0", "52:54", Words{"10.0.2.15", "fe80::1"})));
  EXPECT_THAT(state.modules, ElementsAre(FieldsAre("loop", 0xbf000000, 32768)));
  EXPECT_THAT(state.block_devices, ElementsAre(FieldsAre(179, 2, "mmcblk0p2")));
}

TEST(RecordState, SymbolsReachToTheNextAddress) {
  EXPECT_THAT(
      symbols_from({{"/proc/kallsyms",
                     "c0000100 T b\nc0000100 t alias\nc0000110 t $d\nc0000120 t c\t[m]\n"}}),
      ElementsAre(FieldsAre(0xc0000100, 0x20, 'T', "b", ""),
                  FieldsAre(0xc0000100, 0x20, 't', "alias", ""),
                  FieldsAre(0xc0000120, testing::_, 't', "c", "m")));
  EXPECT_THAT(symbols_from({{"/proc/kallsyms", "00000000 T hidden\n"}}), IsEmpty());
}

TEST(RecordState, ASymbolEndsWithItsModule) {
  EXPECT_THAT(symbols_from({{"/proc/kallsyms", "bf000100 t last\t[m]\nc0000000 T kernel\n"},
                            {"/proc/modules", "m 4096 0 - Live 0xbf000000\n"}})
                  .front(),
              FieldsAre(0xbf000100, 0xf00, 't', "last", "m"));
}

TEST(RecordState, ThreadsInheritFromTheirCreators) {
  using Kind = wire::ThreadChange::Kind;
  ThreadHistory table(
      {.threads = {{.tid = 5, .pid = 4, .parent = 1, .name = "sh", .word_size = 8}}}, 8);
  const auto after = [&](const wire::ThreadChange& change) {
    const recording::Thread thread = table.apply(change, 0).value_or(recording::Thread{});
    return std::tuple(thread.pid, thread.parent, thread.name, thread.word_size);
  };
  EXPECT_THAT(after({Kind::Born, 0, 6, 5, 0, "sh"}), FieldsAre(6, 4, "sh", 8));
  after({Kind::Renamed, 0, 6, 6, 0, "old"});
  after({Kind::Compat, 0, 6, 6});
  EXPECT_THAT(after({Kind::Executed, 0, 6, 6}), FieldsAre(6, 4, "old", 4));
  EXPECT_THAT(after({Kind::Born, 0, 7, 6, CLONE_THREAD, "old"}), FieldsAre(6, 4, "old", 4));
  EXPECT_THAT(after({Kind::Executed, 0, 6, 6}), FieldsAre(6, 4, "old", 8));
}

TEST(RecordedParts, ComeBackAsTheyWere) {
  std::mt19937 random(3);  // NOLINT(cert-msc51-cpp)
  for (int round = 0; round < 400; round++) {
    // From noise to long runs of one byte.
    std::string bytes;
    for (const size_t size = random() % 5000; bytes.size() < size;) {
      const bool repeats = !bytes.empty() && static_cast<int>(random() % 400) < round;
      const size_t distance = repeats ? 1 + random() % bytes.size() : 0;
      for (size_t left = 1 + random() % 40; left > 0; left--) {
        bytes += repeats ? bytes[bytes.size() - distance] : static_cast<char>(random());
      }
    }
    const wire::RecordingPart part = wire::RecordedPages{.pages = bytes};
    const wire::Recorded packed = wire::pack(part);
    EXPECT_LE(packed.bytes.size(), packed.size);
    if (round > 350 && bytes.size() > 2000) {
      EXPECT_LT(packed.bytes.size(), packed.size * 3 / 4);
    }
    EXPECT_EQ(wire::encode(value_or_throw(wire::unpack(packed))), wire::encode(part));
  }
}

}  // namespace
}  // namespace boardtap::session
