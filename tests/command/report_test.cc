// boardtap report and boardtap export, on recordings whose every event the test chose.
#include <gmock/gmock.h>

#include <algorithm>
#include <filesystem>
#include <random>

#include "support/made_recording.h"
#include "support/readers.h"

namespace boardtap::test {
namespace {

using namespace std::string_literals;
using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Not;
using Change = recording::Thread::Change;

constexpr uint64_t kUs = 1000;

bool is_safe_for_terminals(const std::string& text) {
  return std::ranges::none_of(text,
                              [](char c) { return c != '\n' && c >= 0 && (c < ' ' || c == 0x7f); });
}

class Report : public testing::TestWithParam<uint32_t> {
 protected:
  Report() {
    made.thread(10, 10, "app");
    made.thread(10, 11, "worker");
    made.thread(20, 20, "other");
  }

  static bool is_64_bit() { return GetParam() == 8; }
  static int64_t read_call() { return is_64_bit() ? 63 : 3; }

  Outcome report(Words options = {}) {
    options.insert(options.begin(), {"report", made.save()});
    return run_boardtap(options);
  }
  Words rows(const std::string& type, const Words& options, const Words& keys) {
    return columns(report_rows(made.save(), type, options), keys);
  }

  // CPU 0 runs app, worker and other in turn. CPU 1 is idle but for an interrupt.
  void add_usual_events() {
    made.add(100 * kUs, 0, 10, "sched_wakeup", {"worker", 11});
    made.call(110 * kUs, 10, read_call(), {4, 0x1234, 512});
    made.add(130 * kUs, 0, 10, "sys_exit", {read_call(), -9});
    made.add(150 * kUs, 1, 0, "irq_handler_entry", {27, "arch_timer"});
    made.add(160 * kUs, 1, 0, "irq_handler_exit", {27, 1});
    made.switch_to(200 * kUs, 0, 10, 11);
    made.add(210 * kUs, 0, 11, "print", {0x1010, "hello\n"});
    made.switch_to(500 * kUs, 0, 11, 20, 0);
    made.switch_to(1100 * kUs, 0, 20, 0);
  }

  MadeRecording made{GetParam()};
};

INSTANTIATE_TEST_SUITE_P(, Report, testing::Values(4, 8));

TEST_P(Report, MergesTheCpusAndShowsLossesInPlace) {
  made.call(1'000'000'001, 10, read_call(), {4, 0x1234});
  made.lose(1'000'000'002, 2'500'000'000, 1, 7);
  made.add(2'500'000'000, 1, 0, "softirq_entry", {1});
  made.switch_to(2'000'000'000, 0, 10, 11, 3);
  made.output = {{3'000'000'000, 1, "one\ntwo\n"}};
  const Outcome outcome = report();
  EXPECT_THAT(outcome, Prints("             app-10      [000]     1.000000001: sys_enter: NR " +
                              std::to_string(read_call()) + R"( (4, 1234) [read]
             app-10      [000]     2.000000000: sched_switch: app:10 S|D ==> worker:11
# CPU 1 lost 7 events between 1.000000002 and 2.500000000: the buffer was too small
          <idle>-0       [001]     2.500000000: softirq_entry: vec=1 [action=TIMER]
        <script>-0       [001]     3.000000000: output: one
        <script>-0       [001]     3.000000000: output: two
)"));
  EXPECT_THAT(outcome.err, AllOf(HasSubstr("warning: CPU 1 lost 7 events"), HasSubstr("-s")));
  EXPECT_THAT(rows("loss", {}, {"cpu", "count", "to", "cause"}),
              ElementsAre("1 7 2500000000 small-buffer"));
  // A window inside the loss has no events, and must not look quiet.
  EXPECT_THAT(report({"--from", "1.1", "--to", "1.2"}).err, HasSubstr("lost 7 events"));
}

TEST_P(Report, FiltersByTimeCpuProcessAndEvent) {
  made.description.start = 50 * kUs;
  add_usual_events();
  const auto times = [&](const Words& filters) { return rows("event", filters, {"time"}); };
  EXPECT_THAT(times({"--from", "0.00013", "--to", "+.0001"}), ElementsAre("130000", "150000"));
  EXPECT_THAT(times({"--cpu", "1"}), ElementsAre("150000", "160000"));
  EXPECT_THAT(times({"-p", "20"}), ElementsAre("500000", "1100000"));
  EXPECT_THAT(times({"-p", "work*"}), ElementsAre("100000", "200000", "210000", "500000"));
  EXPECT_EQ(times({"-p", "app"}).size(), 6);
  EXPECT_THAT(times({"-e", "irq,sys_*t", "-e", "ftrace:*", "-C", "0-1"}),
              ElementsAre("130000", "150000", "160000", "210000"));

  EXPECT_THAT(report({"-e", "sched_swich"}), FailsWith("did you mean 'sched_switch'"));
  EXPECT_THAT(report({"-C", "2"}), FailsWith("no CPU 2"));
  EXPECT_THAT(report({"--from", "1s"}), FailsWith("takes a time in seconds"));
  EXPECT_THAT(report({"--from", "2", "--to", "1"}), FailsWith("earlier than --from"));
  EXPECT_THAT(report({"-p", "nobody"}).err, HasSubstr("none of the 9 events passes"));
}

TEST_P(Report, SaysWhereACutRecordingStops) {
  add_usual_events();
  const std::string whole = file_text(made.save());
  std::string cut;
  for (size_t size = whole.size(); cut.empty() || report_rows(cut, "event").size() == 9;) {
    cut = made.folder().write("cut.btr", whole.substr(0, size -= 300));
  }
  const std::string problem = report_rows(cut, "problem").at(0).at("text");
  EXPECT_THAT(run_boardtap({"report", cut, "-s", "cpu"}).err, HasSubstr(problem));
  EXPECT_THAT(run_boardtap({"export", cut, "-f", "ctf"}).err, HasSubstr(problem));
  expect_exports_agree(cut);

  const std::string stub = made.folder().write("stub.btr", whole.substr(0, 40));
  EXPECT_THAT(report_rows(stub, "problem"), Not(IsEmpty()));
  for (const char* format : {"ctf", "perfetto", "trace-dat"}) read_export(stub, format);
}

TEST_P(Report, AddsUpCpuTime) {
  add_usual_events();
  const Words keys = {"comm", "time_ns", "percent"};
  EXPECT_THAT(rows("cpu", {"-s", "cpu"}, keys),
              ElementsAre("other 600000 60.00", "app 400000 40.00", "<idle> 1000000 100.00"));
  EXPECT_THAT(rows("cpu", {"-s", "cpu", "--threads", "-p", "10", "--from", "0.00015"}, keys),
              ElementsAre("worker 300000 31.58", "app 50000 5.26"));

  // Nobody is charged for the time of a loss, and an ID that is used again is another process.
  made.changes = {{1200 * kUs, Change::Born, 20, 20, 1, "other"}};
  made.switch_to(1300 * kUs, 0, 0, 20);
  made.lose(1400 * kUs, 2000 * kUs, 0, 5);
  made.switch_to(2100 * kUs, 0, 10, 0);
  EXPECT_THAT(rows("cpu", {"-s", "cpu", "-C", "0"}, {"comm", "time_ns"}),
              ElementsAre("other 600000", "app 500000", "other 100000", "<idle> 200000",
                          "<unknown> 600000"));
}

// Linux 4.9 and 4.14 leave out the last switch of a thread that they follow.
TEST_P(Report, EndsAFollowedThreadsRunAtItsExitIfNoSwitchDoes) {
  made.description.selection.is_followed = true;
  made.declare("sched", "sched_process_exit", {{"int pid", 4}}, R"("pid=%d", REC->pid)");
  made.thread(30, 30, "first");
  made.thread(31, 31, "second");
  made.switch_to(100 * kUs, 0, 0, 30);
  made.add(400 * kUs, 0, 30, "sched_process_exit", {30});
  made.switch_to(500 * kUs, 0, 0, 31);
  made.add(700 * kUs, 0, 31, "sched_process_exit", {31});
  made.add(900 * kUs, 1, 0, "softirq_entry", {1});
  EXPECT_THAT(rows("cpu", {"-s", "cpu", "-C", "0"}, {"comm", "time_ns"}),
              ElementsAre("first 300000", "second 200000", "<unknown> 300000"));
}

TEST_P(Report, MeasuresWakeUpLatency) {
  add_usual_events();
  // Woken while it still ran, then preempted: that is no wait for a wake-up.
  made.switch_to(1200 * kUs, 0, 0, 20);
  made.add(1210 * kUs, 1, 0, "sched_wakeup", {"other", 20});
  made.switch_to(1220 * kUs, 0, 20, 10, 0);
  made.switch_to(1300 * kUs, 0, 10, 20);
  // The worker may have run on CPU 1, whose loss is known only later.
  made.add(1400 * kUs, 0, 20, "sched_wakeup", {"worker", 11});
  made.switch_to(3000 * kUs, 0, 20, 11);
  made.lose(1500 * kUs, 4000 * kUs, 1, 9);
  EXPECT_THAT(rows("wakeup", {"-s", "wakeups"}, {"pid", "count", "max_ns", "max_at"}),
              ElementsAre("10 1 100000 100000"));
  EXPECT_THAT(report({"-s", "wakeups"}).out,
              AllOf(HasSubstr("lost meanwhile: 1."), Not(HasSubstr("filtered"))));
  made.description.command_line = "boardtap record -c 'tar -x -f a.tar'";
  made.description.selection.filters = {{"irq:irq_handler_entry", "irq == 27"}};
  EXPECT_THAT(report({"-s", "cpu"}).out, Not(HasSubstr("The recording was filtered")));
  made.description.selection.filters = {{"sched:sched_switch", "prev_pid == 10"}};
  EXPECT_THAT(report({"-s", "cpu"}).out, HasSubstr("The recording was filtered"));
  made.description.selection = {.is_followed = true};
  EXPECT_EQ(report_rows(made.save(), "note", {"-s", "cpu"}).back().at("text"),
            report_rows(made.save(), "note", {"-s", "wakeups"}).back().at("text"));
  EXPECT_THAT(report({"-s", "cpu"}).out, HasSubstr("The recording was filtered"));
}

TEST_P(Report, TimesInterruptsWithoutThoseNestedInThem) {
  made.add(5, 0, 0, "irq_handler_exit", {27, 1});
  made.add(100, 0, 0, "softirq_entry", {1});
  made.add(200, 0, 0, "irq_handler_entry", {27, "eth0"});
  made.add(230, 0, 0, "irq_handler_exit", {27, 1});
  made.add(500, 0, 0, "softirq_exit", {1});
  made.add(600, 0, 0, "irq_handler_entry", {27, "eth0"});
  made.lose(600, 9000, 0, 2);
  made.add(9000, 0, 0, "irq_handler_exit", {27, 1});
  EXPECT_THAT(rows("interrupt", {"-s", "interrupts"}, {"kind", "name", "count", "total_ns"}),
              ElementsAre("softirq TIMER 1 370", "irq eth0 2 30"));
}

TEST_P(Report, NamesSystemCallsByEachProgramsAbi) {
  add_usual_events();
  // "other" becomes a 32-bit program. Its execve returns under another number.
  const int64_t execve = is_64_bit() ? 221 : 11;
  made.call(2000 * kUs, 20, execve, {});
  made.changes = {{2100 * kUs, Change::Executed, 20, 20, 1, "old", false, 4}};
  made.add(2200 * kUs, 0, 20, "sys_exit", {0, 0});
  made.call(2300 * kUs, 20, 3, {0, 0, 1});
  made.add(2310 * kUs, 0, 20, "sys_exit", {3, 0xfffffff5});
  made.call(2400 * kUs, 20, 9999, {});
  EXPECT_THAT(rows("syscall", {"-s", "syscalls"}, {"name", "count", "errors", "total_ns"}),
              ElementsAre("execve 1 0 200000", "read 2 2 30000", "#9999 1 null null"));
  const std::string prefix = is_64_bit() ? "compat_" : "";
  EXPECT_THAT(
      read_export(made.save(), "ctf", {"-p", "old"}).out,
      AllOf(HasSubstr(" syscall_exit_execve:"), HasSubstr(" " + prefix + "syscall_entry_read:"),
            HasSubstr("{ fd = 0, buf = 0x0, count = 1,")));
  expect_exports_agree(made.save());
}

TEST_P(Report, TakesCareWithACallsOwnTracepoint) {
  made.declare(
      "syscalls", "sys_enter_pread64",
      {{"int __syscall_nr", 4, true}, {"size_t count", GetParam()}, {"loff_t pos", GetParam()}},
      R"("count: %lu, pos: %lu", REC->count, REC->pos)");
  made.call(1, 10, is_64_bit() ? 67 : 180, {});
  made.add(2, 0, 10, "sys_enter_pread64", {0, 77, 5});
  EXPECT_THAT(rows("event", {"-e", "syscalls"}, {"text"}),
              ElementsAre(is_64_bit() ? "count: 77, pos: 5" : "__syscall_nr=0 count=77"));
  EXPECT_THAT(
      read_export(made.save(), "ctf").out,
      AllOf(HasSubstr(" syscall_entry_pread64:"), HasSubstr(" syscalls_sys_enter_pread64:")));
}

TEST_P(Report, NamesTheEventsThatASummaryLacks) {
  made.description.events.clear();
  EXPECT_THAT(report({"-s", "cpu"}), FailsWith("record with -e scheduling"));
  EXPECT_THAT(report({"-s", "interrupts"}), FailsWith("record with -e interrupts"));
  EXPECT_THAT(report({"-s", "syscalls"}), FailsWith("record with -e syscalls"));
  EXPECT_THAT(report({"-s", "memory"}), FailsWith("choose from info, "));
}

TEST_P(Report, PrintsFormatsAsTheKernelWould) {
  const uint32_t word = GetParam();
  made.description.printk_formats =
      "0x2000 : \"Timer \\\"tick\\\"\"\n0x2010 : \"%s=%5lld %c%lx\\n\"\n";
  const std::vector<std::pair<std::string, std::string>> cases = {
      {R"("%d %u %lx", REC->n, REC->n, REC->l)",
       word == 4 ? "-5 4294967291 fffffffe" : "-5 4294967291 fffffffffffffffe"},
      {R"("%-4d|%04d|%+d|%#x|%.3u|%6.2s|%%", 7, REC->n, 3, 255, 9, "abc")",
       "7   |-005|+3|0xff|009|    ab|%"},
      {R"("%s %lld", REC->n < 0 ? "negative" : "positive", (long long)REC->n)", "negative -5"},
      {R"-("%d %d %d", 20 - REC->n - 1, REC->n * (2 + 1), REC->n & (1 | 4))-", "24 -15 1"},
      {R"("%s", REC->n == -5 ? "a" : REC->n == 2 ? "b" : "c")", "a"},
      {R"-("%d", (unsigned long)REC->l >= (unsigned long)-4095)-", "1"},
      {R"("%d %d %c", REC->n / 0, REC->n / 2, REC->n ? 'W' : 'R')", "0 -2 W"},
      {R"-("%s %s", __print_flags(REC->n & 15, "|", { 1, "A" }, { 2, "B" }), )-"
       R"-(__print_symbolic(REC->n, { -5, "EIO" }))-",
       "A|B|0x8 EIO"},
      {R"("%pI4 %pM %*phC", REC->raw, REC->raw, 2, REC->raw)", "10.0.2.15 0a:00:02:0f:00:00 0a:00"},
      {R"("%pI6c %u %u", REC->raw, REC->raw[3], REC->raw[4000])", "a00:20f:: 15 0"},
      {R"("%ps %pS %ps", REC->at, REC->at, REC->at + 0x100)", "vfs_read vfs_read+0x8 0x1208"},
      {R"-("%s %s %s", REC->why, __get_rel_str(s), __print_hex(REC->raw, 2))-",
       "Timer \"tick\" rel 0a 00"},
      {R"-("%lu", jiffies_to_msecs(REC->n))-",
       "n=-5 l=-2 at=0x1108 why=Timer \"tick\" raw=[10,0,2,15,0,0,0,0,0,0,0,0,0,0,0,0] s=rel"},
  };
  Words expected;
  for (const auto& [print, text] : cases) {
    const std::string name = "case" + std::to_string(expected.size());
    made.declare("test", name,
                 {{"int n", 4, true},
                  {"long l", word, true},
                  {"void * at", word},
                  {"const char * why", word},
                  {"__u8 raw[16]", 16},
                  {"__rel_loc char[] s", 4}},
                 print);
    made.add(1, 0, 10, name, {-5, -2, 0x1108, 0x2000, "\x0a\0\x02\x0f"s, "rel"});
    expected.push_back(text);
  }
  made.declare("ftrace", "bprint",
               {{"unsigned long ip", word}, {"const char * fmt", word}, {"u32 buf[]", 0}},
               R"("%ps: %s", (void *)REC->ip, REC->fmt)");
  made.add(2, 0, 10, "bprint",
           {0x1100, 0x2010, "up\0\0\x2a\0\0\0\0\0\0\0#\0\0\0\xff\0\0\0\0\0\0\0"s});
  expected.emplace_back("vfs_read: up=   42 #ff");
  made.declare("ftrace", "funcgraph_exit",
               {{"unsigned long func", word},
                {"int depth", 4, true},
                {"u64 calltime", 8},
                {"u64 rettime", 8}},
               R"("<-- %ps", (void *)REC->func)");
  made.add(3, 0, 10, "funcgraph_exit", {0x1100, 1, 1000, 1250});
  expected.emplace_back("  } vfs_read 250 ns");
  EXPECT_THAT(rows("event", {}, {"text"}), testing::ElementsAreArray(expected));
}

TEST_P(Report, SurvivesFormatsThatKillLibtraceevent) {
  const std::string deep = R"("%d", )" + std::string(200'000, '(') + "1";
  made.declare("test", "deep", {{"int n", 4, true}}, deep);
  made.declare("test", "divides", {{"int n", 4, true}},
               R"-("%s", __print_symbolic(REC->n, { 1 / 0, "x" }, { 1 % 0, "y" }))-");
  made.declare("test", "far", {{"__data_loc char[] s", 4}}, R"-("%s", __get_str(s))-");
  made.declare("test", "broken", {{"int n", 4, true}}, "") = "name: broken\nID: [[[";
  made.add(1, 0, 10, "deep", {1});
  made.add(2, 0, 10, "divides", {2});
  made.add(3, 0, 10, "far", {0x0100fff0});
  made.add(4, 0, 10, "broken", {4});
  made.add(5, 0, 10, "sys_exit", {1, 2}).resize(12);
  made.add(6, 0, 10, "softirq_entry", {1});
  EXPECT_THAT(rows("event", {}, {"event"}), ElementsAre("deep", "divides", "undecoded", "undecoded",
                                                        "undecoded", "softirq_entry"));
  const Outcome outcome = report();
  EXPECT_THAT(outcome.out, HasSubstr("deep: n=1\n"));
  EXPECT_THAT(outcome.err, HasSubstr("3 of the records cannot be decoded"));
}

TEST_P(Report, ReadsSpoiledFormatsAndRecords) {
  std::mt19937 random(GetParam());
  const std::vector<recording::EventType> sound = made.description.events;
  add_usual_events();
  for (int count = 0; count < 60; ++count) {
    std::string& record =
        made.add(2000 * kUs, 0, 10, "print", {0, std::string(random() % 90, 'x')});
    for (size_t at = 8; at < record.size(); ++at)
      record[at] = static_cast<char>(random() % 3 * random());
    record[0] = static_cast<char>(1 + random() % sound.size());
  }
  for (int round = 0; round < 8; ++round) {
    SCOPED_TRACE(round);
    made.description.events = sound;
    for (recording::EventType& type : made.description.events) {
      constexpr std::string_view kCharacters = "0123456789%*[]()\"?:,-sp\033";
      type.format[random() % type.format.size()] = kCharacters[random() % kCharacters.size()];
    }
    const std::string path = made.save();
    EXPECT_THAT(run_boardtap({"report", path}), Prints(testing::Truly(is_safe_for_terminals)));
    EXPECT_EQ(Job({"jq", "-e", ".type"}, {.input = run_boardtap({"report", "--json", path}).out})
                  .finish()
                  .status,
              0);
    for (const char* summary : {"cpu", "wakeups", "interrupts", "syscalls"}) {
      EXPECT_LE(run_boardtap({"report", path, "-s", summary}).status, 1);
    }
    read_export(path, "ctf");
    read_export(path, "perfetto");
  }
}

TEST_P(Report, KeepsTextAsText) {
  const std::string name = "\033[2J\"\\\n\xff";
  made.description.hostname = "x\"; }; event {";
  made.thread(30, 30, name);
  made.state.files = {{30, 1, 2, "/tmp/" + name}};
  made.switch_to(1, 0, 30, 10);
  made.add(2, 0, 30, "print", {0x1000, "caf\xc3\xa9 \xe2\x80\xae\033]0;x\a\n"});
  made.switch_to(3, 0, 10, 30);
  made.switch_to(4, 0, 30, 10);
  EXPECT_THAT(report().out, AllOf(HasSubstr(R"(\x1b[2J"\\n\xff-30 )"),
                                  HasSubstr("caf\xc3\xa9 \\xe2\\x80\\xae\\x1b]0;x\\x07\n")));
  for (const Words& options :
       {Words{}, {"--json"}, {"-s", "info,state,cpu"}, {"--json", "-s", "state"}}) {
    EXPECT_THAT(report(options), Prints(testing::Truly(is_safe_for_terminals)));
  }
  const std::string kept = "\033[2J\"\\\n\\xff";
  EXPECT_EQ(
      Job({"jq", "-j", "select(.time == 1).comm"}, {.input = report({"--json"}).out}).finish().out,
      kept);
  EXPECT_THAT(read_export(made.save(), "ctf").out, HasSubstr(R"(name = "\e[2J\"\\\n\\xff")"));
  EXPECT_THAT(read_export(made.save(), "perfetto").out, HasSubstr(R"("\033[2J\"\\\n\\xff")"));
  EXPECT_THAT(read_export(made.save(), "trace-dat").out, HasSubstr(R"(\x1b[2J"\\n\xff-30 )"));
}

TEST_P(Report, CtfHasLttngsNumbersForRequestsAndPriorities) {
  made.declare("block", "block_rq_issue", {{"char rwbs[8]", 8}}, R"("%s", REC->rwbs)");
  made.declare("sched", "sched_pi_setprio", {{"int oldprio", 4, true}, {"int newprio", 4, true}},
               R"("%d %d", REC->oldprio, REC->newprio)");
  const std::pair<std::string, int> requests[] = {{"W", 1},    {"RA", 12},     {"DE", 130},
                                                  {"F", 256},  {"FF", 1280},   {"FN", 1024},
                                                  {"WSM", 97}, {"FWFS", 1569}, {"N", 0}};
  uint64_t time = 0;
  for (const auto& each : requests) made.add(time += kUs, 0, 10, "block_rq_issue", {each.first});
  made.add(time + kUs, 0, 10, "sched_pi_setprio", {120, 49});
  const std::string printed = read_export(made.save(), "ctf").out;
  for (const auto& [letters, bits] : requests) {
    EXPECT_THAT(printed,
                HasSubstr("rwbs = " + std::to_string(bits) + ", rwbs_text = \"" + letters + "\""));
  }
  EXPECT_THAT(printed, HasSubstr("oldprio = 20, newprio = -51"));
}

TEST_P(Report, ExportsAgreeWithTheReport) {
  made.state.interrupts = {{27, "GIC", "arch_timer"}};
  made.state.interfaces = {{"eth0", "", {"10.0.2.15", "fe80::1"}}};
  made.state.block_devices = {{179, 2, "mmcblk0p2"}};
  made.symbols.clear();
  made.declare("drv", "odd", {{"s16 struct", 2, true}, {"u16 event[3]", 6}, {"u64 big", 8}},
               R"("%hd %llu", REC->struct, REC->big)");
  add_usual_events();
  made.lose(1100 * kUs, 1500 * kUs, 0, 12);
  made.lose(1100 * kUs, 1500 * kUs, 1, 0);
  // More than a page and a packet, and a gap too long for an entry's own time.
  for (uint64_t count = 0; count < 3000; ++count) {
    made.add(1500 * kUs + count * count * 900, count % 30 == 0, 10, "odd", {-3, "\1\0\2\0\3"s, -1});
  }
  made.add(90'000'000'000, 0, 10, "print", {0x1010, "unnamed"});
  made.output = {{91'000'000'000, 0, std::string(5000, 'x') + "\n"}};
  const std::string path = made.save();
  expect_exports_agree(path);

  const Outcome ctf = read_export(path, "ctf");
  EXPECT_THAT(ctf.err, AllOf(HasSubstr("discarded 12 events"), HasSubstr("discarded 1 packet")));
  EXPECT_THAT(ctf.out, AllOf(HasSubstr("{ tid = 11, vtid = 11, pid = 10, vpid = 10, ppid = 1,"),
                             HasSubstr(R"({ irq = 27, name = "GIC", action = "arch_timer" })"),
                             HasSubstr(R"({ dev = 187695106, diskname = "mmcblk0p2" })"),
                             HasSubstr(R"({ name = "eth0", address_ipv4 = 0xA00020F })")));
  EXPECT_THAT(read_export(path, "trace-dat").out,
              AllOf(HasSubstr("CPU:0 [12 EVENTS DROPPED]"), HasSubstr("CPU:1 [EVENTS DROPPED]")));
  EXPECT_THAT(read_export(path, "perfetto").out, HasSubstr("  1 {\n    1: 0\n    3: 1\n"));
  EXPECT_THAT(read_export(path, "trace-dat", {"-e", "print"}).out,
              AllOf(HasSubstr("tracing_mark_write: unnamed"), Not(HasSubstr("sched_switch"))));
}

TEST_P(Report, PerfettoIsToldWhichThreadLinux614Renames) {
  made.declare("task", "task_rename", {{"char oldcomm[16]", 16}, {"char newcomm[16]", 16}},
               R"("%s %s", REC->oldcomm, REC->newcomm)");
  made.add(100 * kUs, 0, 10, "task_rename", {"worker", "pool"});
  made.add(200 * kUs, 0, 20, "task_rename", {"other", "pool"});
  made.add(300 * kUs, 0, 10, "task_rename", {"app", "unseen"});
  made.changes = {{101 * kUs, Change::Renamed, 11, 10, 1, "pool"},
                  {199 * kUs, Change::Renamed, 20, 20, 1, "pool"}};
  const auto renames = [](const std::string& tid, const std::string& name) {
    return testing::ContainsRegex("236 \\{\n +1: " + tid + "\n +2: \"" + name);
  };
  EXPECT_THAT(read_export(made.save(), "perfetto").out,
              AllOf(renames("11", "worker"), renames("20", "other"), renames("10", "app")));
}

TEST_P(Report, ExportsNameFunctions) {
  made.declare("ftrace", "function", {{"unsigned long ip", GetParam()}}, R"("%ps", REC->ip)");
  made.declare("ftrace", "funcgraph_entry",
               {{"unsigned long func", GetParam()}, {"int depth", 4, true}}, R"("%ps", REC->func)");
  made.add(1, 0, 10, "function", {0x1104});
  made.add(2, 0, 10, "funcgraph_entry", {0x1000, 0});
  const std::string path = made.save();
  EXPECT_THAT(read_export(path, "ctf").out,
              AllOf(HasSubstr(R"(ip_name = "vfs_read")"),
                    HasSubstr(R"(func_name = "tracing_mark_write")")));
  EXPECT_THAT(read_export(path, "perfetto").out,
              AllOf(HasSubstr(R"(3: "vfs_read")"), HasSubstr("26 {\n      1: 4096\n")));
  EXPECT_THAT(read_export(path, "trace-dat").out, HasSubstr("vfs_read"));
}

TEST_P(Report, ExportReplacesNothingUnasked) {
  add_usual_events();
  const std::string path = made.save();
  const std::string folder = made.folder().path();
  const auto export_to = [&](const char* format, const std::string& name, Words more = {}) {
    more.insert(more.end(), {path, "-f", format, "-o", folder + "/" + name});
    more.insert(more.begin(), "export");
    return run_boardtap(more);
  };
  const std::string mine = made.folder().write("mine", "precious");
  EXPECT_THAT(export_to("perfetto", "mine"), FailsWith("--force"));
  EXPECT_THAT(export_to("ctf", "mine", {"--force"}), FailsWith("not a folder"));
  EXPECT_THAT(export_to("ctf", ".", {"--force"}), FailsWith("not part of an export"));
  EXPECT_THAT(export_to("trace-dat", "made.btr", {"--force"}), FailsWith("the recording itself"));
  EXPECT_THAT(export_to("trace-dat", "no/such"), FailsWith("No such file"));
  EXPECT_EQ(file_text(mine), "precious");

  EXPECT_THAT(export_to("ctf", "made.ctf/"), Prints(""));
  EXPECT_THAT(run_boardtap({"export", "-f", "ctf", path}), FailsWith("made.ctf' exists already"));
  EXPECT_THAT(export_to("ctf", "made.ctf", {"--force", "-C", "0"}), Prints(""));
  EXPECT_FALSE(std::filesystem::exists(folder + "/made.ctf/channel0_1"));
  EXPECT_THAT(export_to("trace-dat", "mine", {"--force"}), Prints(""));
  EXPECT_THAT(run_boardtap({"export", "-f", "trace-dat", path, "-o", "-"}),
              Prints(file_text(mine)));
  EXPECT_THAT(run_boardtap({"export", "-f", "perfetto", path, "-o", "/dev/full"}),
              FailsWith("No space left"));
  EXPECT_EQ(std::distance(std::filesystem::directory_iterator(folder), {}), 3);
}

}  // namespace
}  // namespace boardtap::test
