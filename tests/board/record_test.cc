// boardtap record on real kernels: what a recording holds, and the board that it leaves behind.
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <filesystem>
#include <map>
#include <set>

#include "link/text.h"
#include "recording/reader.h"
#include "support/board.h"

namespace boardtap::test {
namespace {

using namespace std::string_literals;
using recording::Cause;
using testing::AllOf;
using testing::Contains;
using testing::Each;
using testing::ElementsAre;
using testing::Field;
using testing::HasSubstr;
using testing::IsEmpty;

const std::string kTracefs = "/sys/kernel/debug/tracing";

// An event, or under the name "text" what a script printed.
struct Seen {
  std::string name;
  uint64_t time = 0;
  recording::Thread thread;
  std::string bytes;
  const std::string* format = nullptr;

  size_t attribute(const std::string& field, const std::string& label) const {
    size_t at = format->find(" " + field + ";");
    if (at == std::string::npos) at = format->find(" " + field + "[");
    return std::stoul(format->substr(format->find(label, at) + label.size()));
  }
  // `index` is for an array of `of` numbers.
  int64_t number(const std::string& field, size_t index = 0, size_t of = 1) const {
    const size_t size = attribute(field, "size:") / of;
    uint64_t value = 0;
    bytes.copy(reinterpret_cast<char*>(&value), size, attribute(field, "offset:") + index * size);
    return static_cast<int64_t>(value << (64 - 8 * size)) >> (64 - 8 * size);
  }
  std::string text(const std::string& field) const { return &bytes[attribute(field, "offset:")]; }
};

struct Trace {
  explicit Trace(const std::string& path) : reader(path) {
    std::map<uint32_t, const std::string*> formats;
    for (const recording::EventType& type : reader.description().events) {
      formats[std::stoul(type.format.substr(type.format.find("ID:") + 3))] = &type.format;
    }
    recording::Items items = reader.items();
    while (const recording::Item* item = items.next()) {
      if (const auto* event = std::get_if<recording::Event>(item)) {
        const std::string* format = formats.at(event->id);
        const recording::Thread* thread = items.thread(event->tid);
        seen.push_back({format->substr(6, format->find('\n') - 6), event->time,
                        thread != nullptr ? *thread : recording::Thread{},
                        std::string(event->bytes), format});
      } else if (const auto* text = std::get_if<recording::Text>(item)) {
        seen.push_back({"text", text->time, {}, text->text});
      } else if (const auto* loss = std::get_if<recording::Loss>(item)) {
        losses.push_back(*loss);
        lost += loss->count;
      }
    }
  }

  Words markers() const {
    Words all;
    for (const Seen& each : seen) {
      if (each.name == "print") all.push_back(each.text("buf"));
    }
    return all;
  }

  recording::Reader reader;
  std::vector<Seen> seen;
  std::vector<recording::Loss> losses;
  uint64_t lost = 0;
};

class Record : public BoardTest {
 protected:
  Words words(const Words& more) const {
    Words all = boardtap_words(
        {"record", "-t", target(), "-o", path_, "--force", "--push", program(board(), "workload")});
    all.insert(all.end(), more.begin(), more.end());
    return all;
  }
  Outcome record(const Words& more) const { return Job(words(more)).finish(); }

  static bool is_64_bit() { return board() == "arm64"; }
  static std::string getppid_calls() {
    return "raw_syscalls:sys_enter if comm == \"workload\" && id == "s +
           (is_64_bit() ? "173" : "64");
  }

  // All that a recording could leave changed. It waits for an agent that is on its way out.
  static std::string settings() {
    return shell("cd " + kTracefs + R"(
      for i in $(seq 300); do grep -qs '^boardtap-' /proc/[0-9]*/comm || break; sleep 0.2; done
      grep -q expanded buffer_size_kb && echo 1408 >buffer_size_kb; ls instances; cat buffer_size_kb
      cat tracing_on current_tracer trace_clock trace_options set_event buffer_percent kprobe_events \
          set_graph_function set_ftrace_pid set_ftrace_notrace_pid max_graph_depth tracing_cpumask
      grep -v '^#' trace)")
        .out;
  }

  Scratch scratch_;
  const std::string path_ = scratch_.path() + "/trace.btr";
};
INSTANTIATE_TEST_SUITE_P(, Record, testing::Values("armv7", "arm64", "vendor"),
                         [](const auto& each) { return each.param; });

class RecordOnVendor : public Record {};
ON_ONE_BOARD(RecordOnVendor, "vendor");
class RecordOnArm64 : public Record {};
ON_ONE_BOARD(RecordOnArm64, "arm64");

// The calls of `workload io` after its mlockall, as "NAME SIZE = RESULT".
Words calls_of_workload(const Trace& trace, bool is_64_bit) {
  const std::map<int64_t, std::string> names =
      is_64_bit ? std::map<int64_t, std::string>{{56, "open"},     {57, "close"}, {63, "read"},
                                                 {64, "write"},    {67, "pread"}, {94, "exit"},
                                                 {230, "mlockall"}}
                : std::map<int64_t, std::string>{{322, "open"},    {6, "close"},   {3, "read"},
                                                 {4, "write"},     {180, "pread"}, {248, "exit"},
                                                 {152, "mlockall"}};
  Words calls;
  for (const Seen& event : trace.seen) {
    if (event.thread.name != "workload" || !event.name.starts_with("sys_")) continue;
    if (event.name == "sys_exit") {
      if (!calls.empty()) calls.back() += " = " + std::to_string(event.number("ret"));
      continue;
    }
    const auto known = names.find(event.number("id"));
    std::string call = known != names.end() ? known->second : std::to_string(event.number("id"));
    if (call == "mlockall") calls.clear();
    if (call.ends_with("read") || call == "write") {
      call += " " + std::to_string(event.number("args", 2, 6));
    }
    calls.push_back(call);
  }
  if (!calls.empty()) calls.erase(calls.begin());
  return calls;
}

Words known_calls() {
  Words calls{"open = 3", "open = 4"};
  for (int size = 1, times = 13; size <= 4096; size *= 2, times--) {
    calls.insert(calls.end(), times, "read " + std::to_string(size) + " = " + std::to_string(size));
  }
  calls.insert(calls.end(), {"write 10 = 10", "write 5 = 5", "pread 77 = 77", "open = -2",
                             "open = -2", "read 3 = -9", "close = 0", "close = 0", "exit"});
  return calls;
}

TEST_P(Record, HoldsExactlyTheWorkloadsCallsAndTheStateBeforeThem) {
  ASSERT_THAT(record({"-e", "syscalls,scheduling,interrupts", "-c", "./workload io"}), Prints(""));
  const Trace trace(path_);
  EXPECT_THAT(trace.reader.problems(), IsEmpty());
  EXPECT_THAT(trace.losses, IsEmpty());
  EXPECT_EQ(calls_of_workload(trace, is_64_bit()), known_calls());
  EXPECT_THAT(trace.seen, Contains(Field(&Seen::name, "sched_switch")));
  EXPECT_THAT(trace.seen, Contains(Field(&Seen::name, "irq_handler_entry")));

  using namespace recording;
  const State& state = trace.reader.state();
  EXPECT_EQ(trace.reader.description().hostname, board());
  EXPECT_THAT(state.threads,
              Contains(AllOf(Field(&Thread::name, "kthreadd"), Field(&Thread::pid, 2),
                             Field(&Thread::is_kernel, true))));
  EXPECT_THAT(state.processes, Contains(Field(&Process::arguments, Contains("dropbear"))));
  EXPECT_THAT(state.mappings, Contains(Field(&Mapping::path, HasSubstr("libc.so"))));
  EXPECT_THAT(state.files, Contains(AllOf(Field(&OpenFile::descriptor, 0),
                                          Field(&OpenFile::path, "/dev/null"))));
  EXPECT_THAT(state.interrupts, Contains(Field(&Interrupt::action, "arch_timer")));
  EXPECT_THAT(state.interfaces,
              Contains(AllOf(Field(&Interface::name, "eth0"),
                             Field(&Interface::addresses, Contains("10.0.2.15")))));
  if (board() != "vendor") {
    EXPECT_THAT(state.modules, Contains(Field(&Module::name, "virtio_net")));
  }
}

// The agent is stopped for the first load, so that is sure to overrun. It races the second.
TEST_P(Record, UnderOverloadKeptPlusLostIsMade) {
  const Outcome outcome = record(
      {"-e", getppid_calls(), "-s", "8K", "-c",
       "kill -STOP $PPID; ./workload threads 1000; kill -CONT $PPID; ./workload threads 9000"});
  EXPECT_THAT(outcome, Prints(""));
  EXPECT_THAT(outcome.err, AllOf(HasSubstr("the buffer was too small"), HasSubstr("with -s")));
  const Trace trace(path_);
  EXPECT_EQ(trace.seen.size() + trace.lost, 40000);
  EXPECT_GT(trace.lost, 2000);
  for (const recording::Loss& loss : trace.losses) {
    EXPECT_EQ(loss.cause, Cause::SmallBuffer);
    EXPECT_LT(loss.from, loss.to);
    // It is placed at the event that follows it.
    EXPECT_TRUE(std::ranges::binary_search(trace.seen, loss.to, {}, &Seen::time));
  }
}

TEST_P(RecordOnVendor, HasFunctionsGraphsMarkersAndAScriptOnOneClock) {
  const std::string before = settings();
  const std::string mark = " >" + kTracefs + "/trace_marker; ";
  ASSERT_THAT(
      record({"--function", "do_sys_openat2", "--graph", "*sys_getppid", "--depth", "1",
              "--markers", "-F", "-E",
              R"(probe kernel.trace("signal:signal_generate") { if ($sig == 10) println("kill") }
                         probe begin { println("begin") } probe end { println("end") })",
              "--without", "debug-files,btf", "-c",
              "echo one" + mark + "./workload family; echo two" + mark + "./workload threads 1"}),
      Prints("begin\nkill\nend\n"));
  EXPECT_EQ(settings(), before);

  const Trace trace(path_);
  const std::vector<recording::KernelSymbol> symbols = trace.reader.symbols();
  const auto name_at = [&](int64_t number) -> std::string {
    const uint64_t address = static_cast<uint32_t>(number);
    const auto next =
        std::ranges::upper_bound(symbols, address, {}, &recording::KernelSymbol::address);
    return next == symbols.begin() ? "" : std::prev(next)->name;
  };
  Words story;
  std::set<std::string> functions;
  std::multiset<std::string> graph;
  for (const Seen& event : trace.seen) {
    if (event.name == "text") story.push_back(event.bytes);
    if (event.name == "print") story.push_back(event.text("buf"));
    if (event.name == "function") functions.insert(name_at(event.number("ip")));
    if (event.name.starts_with("funcgraph") && event.thread.name == "workload") {
      EXPECT_THAT(name_at(event.number("func")), testing::EndsWith("sys_getppid"));
      graph.insert(event.name);
    }
  }
  EXPECT_THAT(story, ElementsAre("begin\n", "one\n", "kill\n", "two\n", "end\n"));
  EXPECT_THAT(functions, ElementsAre("do_sys_openat2"));
  EXPECT_EQ(graph.count("funcgraph_entry"), 4);
  EXPECT_EQ(graph.count("funcgraph_exit"), 4);
}

TEST_P(RecordOnArm64, KnowsWhichProgramsAre32Bit) {
  const std::string narrow = scratch_.path() + "/narrow";
  std::filesystem::copy_file(program("armv7", "workload"), narrow);
  ASSERT_THAT(record({"-e", "syscalls", "-F", "--clock", "global", "--push", narrow, "-c",
                      "./narrow threads 1; ./workload threads 1"}),
              Prints(""));
  const Trace trace(path_);
  std::multiset<std::pair<std::string, uint32_t>> callers;
  for (const Seen& event : trace.seen) {
    EXPECT_NE(event.thread.name, "dropbear");
    if (event.name != "sys_enter" || event.thread.tid == event.thread.pid) continue;
    if (event.number("id") == (event.thread.word_size == 4 ? 64 : 173)) {
      callers.emplace(event.thread.name, event.thread.word_size);
    }
  }
  EXPECT_EQ(callers.count({"narrow", 4}), 4);
  EXPECT_EQ(callers.count({"workload", 8}), 4);
}

// The agent's output goes through a cat, which is stopped. Random bytes do not compress.
TEST_P(RecordOnVendor, BlamesALinkThatStalls) {
  const Outcome outcome = run_boardtap(
      {"record", "-t",
       "exec:" + link::shell_word(build_path("boardtap")) + " board shell vendor 'sh | cat'", "-o",
       path_, "--markers", "-s", "128K", "-c",
       "kill -STOP $(pidof cat); for i in $(seq 20); do sleep 0.05; dd if=/dev/urandom bs=1000 " +
           ("count=32 status=none >" + kTracefs) + "/trace_marker; done; kill -CONT $(pidof cat)"});
  EXPECT_THAT(outcome.err, HasSubstr("the link was too slow"));
  const Trace trace(path_);
  EXPECT_EQ(trace.seen.size() + trace.lost, 640);
}

TEST_P(RecordOnVendor, FlightKeepsTheLatestEventsUntilCtrlC) {
  Job job(words({"--flight", "--markers", "-s", "8K", "-c",
                 "for i in $(seq 3000); do echo $i; done >" + kTracefs +
                     "/trace_marker; echo written; sleep 600"}));
  job.wait_for_out("written");
  EXPECT_THAT(Trace(path_).seen, IsEmpty());
  job.signal(SIGINT);
  EXPECT_THAT(job.finish(), Prints("written\n"));
  const Trace trace(path_);
  ASSERT_EQ(trace.seen.size() + trace.lost, 3000);
  EXPECT_EQ(trace.markers().back(), "3000\n");
  EXPECT_THAT(trace.losses, AllOf(testing::Not(IsEmpty()),
                                  Each(Field(&recording::Loss::cause, Cause::Overwritten))));
}

// The first marker would be overwritten, but for the save.
TEST_P(RecordOnVendor, FlightSavesWhenAScriptAsks) {
  const std::string script = R"(
    global asked
    probe kernel.trace("signal:signal_generate") { if ($sig == 10) { save_recording(); asked++ } }
    probe timer.ms(50) { if (asked && asked++ == 3) system("touch /run/saved") }
    probe kernel.trace("signal:signal_generate") { if ($sig == 12) exit() })";
  EXPECT_THAT(record({"--flight", "--markers", "-s", "8K", "-E", script, "--without", "debug-files",
                      "-c", "exec >" + kTracefs + R"(/trace_marker; echo early; ./workload family
                       until rm /run/saved 2>/dev/null; do sleep 0.1; done
                       for i in $(seq 3000); do echo $i; done; trap '' USR2; kill -USR2 $$; sleep 600)"}),
              Prints(""));
  const Trace trace(path_);
  ASSERT_EQ(trace.seen.size() + trace.lost, 3001);
  EXPECT_GT(trace.lost, 0);
  EXPECT_EQ(trace.markers().front(), "early\n");
  EXPECT_EQ(trace.markers().back(), "3000\n");
}

TEST_P(RecordOnVendor, AKillOfEitherSideLeavesTheFileReadableAndTheBoardAsItWas) {
  const std::string before = settings();
  for (const bool kills_host : {true, false}) {
    Job job(words({"--markers", "-e", "sched_switch", "-c",
                   "echo hello >" + kTracefs + "/trace_marker; echo $PPID; sleep 600"}));
    job.wait_for_out("\n");
    for (int tries = 0; Trace(path_).markers().empty(); tries++) {
      ASSERT_LT(tries, 600) << "the marker never reached the disk";
      ::usleep(100'000);
    }
    if (kills_host) {
      ::kill(job.pid(), SIGKILL);
    } else {
      shell("kill -9 " + job.out());
    }
    EXPECT_EQ(job.finish().status, kills_host ? 128 + SIGKILL : 1);
    const Trace trace(path_);
    EXPECT_THAT(trace.markers(), ElementsAre("hello\n"));
    EXPECT_THAT(trace.reader.problems(),
                ElementsAre(HasSubstr(kills_host ? "stops at byte" : "died of signal 9")));
    EXPECT_EQ(settings(), before);
  }
}

TEST_P(RecordOnVendor, RefusesWhatItCannotDoAndDestroysNothing) {
  const std::string before = settings();
  scratch_.write("trace.btr", "precious");
  shell("echo sched:sched_process_exit >" + kTracefs + "/set_event; /bin/true");
  EXPECT_THAT(record({"--markers"}), FailsWith("in use: it is recording sched:sched_process_exit"));
  shell("echo >" + kTracefs + "/set_event");
  EXPECT_THAT(record({"--graph", "vfs_read"}), FailsWith("it holds an earlier trace"));
  shell("echo >" + kTracefs + "/trace");
  EXPECT_THAT(record({"--graph", "no_such_thing"}), FailsWith("matches 'no_such_thing'"));
  EXPECT_THAT(record({"-e", "sched:sched_swich"}), FailsWith("did you mean 'sched:sched_switch'"));
  EXPECT_THAT(record({"-e", "sched_switch", "-f", "pid == 1"}),
              AllOf(FailsWith("refuses the filter 'pid == 1'"), FailsWith(" prev_pid ")));
  EXPECT_THAT(record({"-s", "64"}), FailsWith("over half of the board's memory"));
  EXPECT_EQ(file_text(path_), "precious");
  EXPECT_THAT(run_boardtap({"record", "-t", target(), "-o", "/dev/full"}),
              FailsWith("No space left on device"));
  EXPECT_EQ(settings(), before);
}

TEST(RecordOptions, AreCheckedBeforeAnyBoardIsReached) {
  const Scratch scratch;
  const auto record = [&](Words words) {
    words.insert(words.begin(), {"record", "-t", "exec:false"});
    return run_boardtap(words, {.folder = scratch.path()});
  };
  EXPECT_THAT(record({"--function", "vfs_read:traceoff"}), FailsWith("takes names of functions"));
  EXPECT_THAT(record({"-F"}), FailsWith("-F needs -c"));
  EXPECT_THAT(record({"sched"}), FailsWith("events go in -e"));
  EXPECT_THAT(record({"-o", "no/folder"}), FailsWith("cannot write 'no/folder'"));
  EXPECT_EQ(record({}).status, 1);
  EXPECT_TRUE(std::filesystem::is_empty(scratch.path()));
  const std::string old = scratch.write("trace.btr", "precious");
  EXPECT_THAT(record({}), FailsWith("'trace.btr' exists already"));
  EXPECT_EQ(file_text(old), "precious");
}

class RecordedModules : public BoardTest {};
ON_ONE_BOARD(RecordedModules, "armv7");

TEST_P(RecordedModules, OneThatIsLoadedMeanwhileHasNames) {
  const Scratch files;
  const std::string path = files.path() + "/r.btr";
  ASSERT_THAT(shell("rmmod loop"), Prints(""));
  EXPECT_THAT(run_boardtap({"record", "-t", target(), "-o", path, "-e", "kmem:kmalloc", "-F", "-c",
                            "insmod $(grep loop /etc/modules)"}),
              Prints(""));
  EXPECT_THAT(run_boardtap({"report", path}), Prints(HasSubstr("call_site=loop_add")));
}

}  // namespace
}  // namespace boardtap::test
