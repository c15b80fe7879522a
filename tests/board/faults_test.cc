// Serial lines, hard boards and faults. Each fault's test compares the board before and after.
#include <poll.h>

#include <algorithm>
#include <csignal>

#include "base/parse.h"
#include "link/emulated/boards.h"
#include "link/emulated/image.h"
#include "link/text.h"
#include "support/board.h"
#include "support/script_case.h"
#include "support/serial_line.h"
#include "support/stand_in.h"

namespace boardtap::test {
namespace {

using testing::AllOf;
using testing::ContainsRegex;
using testing::EndsWith;
using testing::HasSubstr;
using testing::Not;

// It prints the agent's pid once its probes are on.
const std::string kScript = R"(
  global reads, told
  probe kernel.function("vfs_read").return { reads++ }
  probe timer.ms(200) { if (!told++) println(stp_pid()) }
  probe end { if (reads >= 0) print("end") })";
const std::string kShortTimeout = "BOARDTAP_LINK_TIMEOUT=10";

class Faults : public BoardTest {
 protected:
  std::string state() const {
    const std::string built_for = board() == "vendor" ? "armv7" : board();
    Setting setting = setting_;
    setting.input = file_text(program(built_for, "bpf_objects"));
    return on_board(board(), file_text(source_path("tests/support/board-state")), setting).out;
  }

  // An agent that has lost its link clears up in its own time, so both of these wait.
  template <class Test>
  std::string state_once(const Test& is_settled) const {
    const link::Deadline deadline(std::chrono::seconds(90));
    std::string text = state();
    for (; !is_settled(text) && !deadline.passed(); text = state()) ::poll(nullptr, 0, 2000);
    return text;
  }
  void note_state() {
    before_ = state_once([](const std::string& text) {
      return text.find("boardtap-agent") == std::string::npos &&
             text.find("bpf ") == std::string::npos;
    });
    ASSERT_THAT(before_, AllOf(HasSubstr("tracing_on:"), HasSubstr("process init")));
  }
  void expect_state_as_it_was() const {
    EXPECT_EQ(state_once([this](const std::string& text) { return text == before_; }), before_);
  }

  // Returns once it is live.
  std::unique_ptr<Job> start(const std::string& target, Words more = {}) const {
    more.insert(more.begin(), {"run", "-t", target, "-e", kScript, "-c", "sleep 600 | cat"});
    auto job = std::make_unique<Job>(boardtap_words(more), setting_);
    job->wait_for_out("\n");
    return job;
  }
  static std::string agent_of(const Job& job) { return job.out().substr(0, job.out().find('\n')); }

  // A link that is only a pair of pipes, with nothing in it to notice a fault.
  std::string plain_link() const {
    return "exec:echo $$ >" + link::shell_word(files_.path() + "/link") + "; exec " +
           link::shell_word(build_path("boardtap")) + " board shell " + board() + " exec sh";
  }

  Scratch files_;
  Setting setting_;
  std::string before_;
};
ON_ONE_BOARD(Faults, "armv7");

TEST_P(Faults, TheHostIsKilledOrItsTerminalCloses) {
  note_state();
  const auto killed = start(target());
  EXPECT_THAT(state(), AllOf(HasSubstr("kprobe_events:r"), HasSubstr("bpf program"),
                             HasSubstr("process sleep"), HasSubstr("boardtap-run-")));
  killed->signal(SIGKILL);
  expect_state_as_it_was();

  const auto closed = start(target());
  closed->signal(SIGHUP);
  EXPECT_THAT(closed->finish(), Prints(EndsWith("end")));
  expect_state_as_it_was();
}

TEST_P(Faults, TheLinkFallsSilent) {
  note_state();
  setting_.environment = {kShortTimeout};
  const auto job = start(plain_link());
  const int transport = std::stoi(file_text(files_.path() + "/link"));
  ::kill(-transport, SIGSTOP);
  // The board's end of the connection is still open, so its ssh server's process is still there.
  EXPECT_THAT(state_once([](const std::string& text) {
                return text.find("boardtap-agent") == std::string::npos;
              }),
              Not(ContainsRegex("boardtap-agent|kprobe_events:|process sleep")));
  const Outcome outcome = job->finish();
  EXPECT_THAT(outcome, AllOf(FailsWith("lost the link"), FailsWith("nothing came for 20 s")));
  EXPECT_THAT(outcome.out, ContainsRegex("^[0-9]+\n$"));
  expect_state_as_it_was();
}

TEST_P(Faults, AStoppedAgentCleansUpWhenItsLinkCloses) {
  note_state();
  const auto job = start(target());
  shell("kill -STOP " + agent_of(*job));
  job->signal(SIGTERM);
  job->wait_for_err("no answer from the agent on " + target() + ", which was tracing");
  job->signal(SIGTERM);
  EXPECT_EQ(job->finish().status, 130);
  expect_state_as_it_was();
}

TEST_P(Faults, TheAgentIsKilledAndTheNextRunSweepsUp) {
  note_state();
  const auto job = start(target());
  shell("kill -KILL " + agent_of(*job));
  EXPECT_THAT(job->finish(), FailsWith("died of signal 9"));
  EXPECT_THAT(state(), HasSubstr("kprobe_events:r"));
  EXPECT_THAT(run("probe kernel.function(\"vfs_write\") { exit() }", {"-c", "true"}), Prints(""));
  expect_state_as_it_was();
}

TEST_P(Faults, AScriptThatSwampsTheBoardIsStopped) {
  note_state();
  const Outcome outcome = run(R"(global text
      probe kernel.function("vfs_read") { for (i = 0; i < 200; i++) text = sprint(i) }
      probe end { if (text != "") print("end") })",
                              {"-s", "1", "-c", "dd if=/dev/zero of=/dev/null bs=1"});
  EXPECT_THAT(outcome,
              AllOf(FailsWith("was overloading the board"), FailsWith("-DSTP_NO_OVERLOAD")));
  EXPECT_THAT(outcome.out, EndsWith("end"));
  expect_state_as_it_was();
}

TEST_P(Faults, AScriptThatSwampsTheBoardFromTheKernelIsStopped) {
  note_state();
  const std::string load = "dd if=/dev/zero of=/dev/null bs=1";
  std::string script = R"(global n probe end { if (@count(n[0])) print("end") }
      probe kernel.function("vfs_read"), kernel.function("vfs_write"),
            kernel.function("ksys_read"), kernel.function("ksys_write") {)";
  for (int i = 0; i < 120; i++) script += " n[" + std::to_string(i) + "] <<< 1;";
  const Outcome outcome =
      run(script + "}", {"--engine", "kernel", "-T", "120", "-c", load + " & " + load});
  EXPECT_THAT(outcome, FailsWith("taking over half of its CPU time"));
  EXPECT_THAT(outcome.out, EndsWith("end"));
  expect_state_as_it_was();
}

TEST_P(Faults, OutputThatHoldsTheProbesOnPastTheirTimeIsReported) {
  const std::string script = files_.write("count.stp", "global n probe vfs.read { n++ }");
  // The reader's pause starts with the command's first byte.
  const Outcome outcome =
      Job({"sh", "-c", R"("$0" run -t "$1" -T 6 -c yes "$2" | (head -c 1; sleep 9; tail -c 1))",
           build_path("boardtap"), target(), script})
          .finish();
  EXPECT_THAT(outcome.err, ContainsRegex("the probes stayed on for [0-9]+ s after -T"));
}

// These have a board to themselves.
class OwnFaults : public Faults {
 protected:
  void SetUp() override {
    setting_.environment = {"BOARDTAP_STATE=" + files_.path(), kShortTimeout};
    ASSERT_THAT(run_boardtap({"board", "start", board()}, setting_), Prints(""));
  }
  void TearDown() override { run_boardtap({"board", "stop", board()}, setting_); }

  std::unique_ptr<Job> start_recording(const std::string& target) const {
    auto job = std::make_unique<Job>(
        boardtap_words({"record", "-t", target, "-e", "sched:sched_switch", "-o", recording_, "-c",
                        "sleep 1; sleep 1; echo slept; sleep 600"}),
        setting_);
    job->wait_for_out("slept");
    return job;
  }
  void expect_recording_is_cut_and_readable(Job& job) const {
    const Outcome outcome = job.finish();
    EXPECT_THAT(outcome, FailsWith("lost the link"));
    EXPECT_EQ(outcome.out, "slept\n");
    const Outcome report = run_boardtap({"report", recording_});
    EXPECT_THAT(report.out, ContainsRegex("sched_switch.*sleep"));
    EXPECT_THAT(report.err, HasSubstr("lost the link"));
  }

  std::string recording_ = files_.path() + "/cut.btr";
};
ON_ONE_BOARD(OwnFaults, "vendor");

TEST_P(OwnFaults, TheBoardRebootsOrHangsDuringARecording) {
  const auto rebooted = start_recording(target());
  on_board(board(), "reboot -f", setting_);
  expect_recording_is_cut_and_readable(*rebooted);

  SetUp();
  // The first trace buffer that is made changes what tracefs shows of its own.
  EXPECT_THAT(run_script(target(), kScript, {"-c", "true"}, setting_).status, 0);
  note_state();
  const int emulator = std::stoi(split(file_text(files_.path() + "/vendor/state"), '\n')[2]);
  recording_ += "2";
  const auto job = start_recording(plain_link());
  ::kill(emulator, SIGSTOP);
  expect_recording_is_cut_and_readable(*job);
  ::kill(emulator, SIGCONT);
  expect_state_as_it_was();
}

TEST_P(OwnFaults, CleanRemovesAllThatIsLeftButNotWhatIsInUse) {
  const std::string files = "find / -name 'boardtap*' -not -path '/proc/*' -not -path '/sys/*'";
  const Words clean = {"clean", "-t", target()};
  const auto killed = start(target());
  const auto living = start(target());
  on_board(board(), "kill -KILL " + agent_of(*killed), setting_);
  EXPECT_THAT(killed->finish(), FailsWith("died of signal 9"));
  const std::string buffers = "instances/boardtap-" + agent_of(*killed) + "-";
  EXPECT_THAT(state_once([&](const std::string& text) { return text.find(buffers) == text.npos; }),
              AllOf(Not(HasSubstr(buffers)), HasSubstr("instances/boardtap-")));

  const Outcome first = run_boardtap(clean, setting_);
  EXPECT_THAT(first, Prints(""));
  EXPECT_THAT(first.err, AllOf(HasSubstr("removed the probes and trace buffers of killed agents"),
                               HasSubstr("left /dev/boardtap-0, which a run is using")));
  EXPECT_THAT(state(), AllOf(HasSubstr("bt" + agent_of(*living) + "_"),
                             Not(HasSubstr("bt" + agent_of(*killed) + "_"))));
  living->signal(SIGINT);
  EXPECT_THAT(living->finish(), Prints(EndsWith("end")));

  on_board(board(),
           "cd /run; mkdir boardtap-1000 boardtap-notes; : >boardtap-1000/boardtap-old; "
           "chown guest boardtap-1000; ln -s boardtap-notes boardtap-0",
           setting_);
  EXPECT_THAT(run_boardtap(clean, setting_).err,
              AllOf(HasSubstr("removed /dev/boardtap-0"), HasSubstr("removed /run/boardtap-1000")));
  EXPECT_THAT(on_board(board(), files + " | sort", setting_),
              Prints("/run/boardtap-0\n/run/boardtap-notes\n"));
  EXPECT_THAT(state(), Not(ContainsRegex("kprobe_events:|instances/")));
}

// The board's timer keeps a tenth of a CPU busy, so it runs only for these tests.
class Serial : public Faults {
 protected:
  static void SetUpTestSuite() { is_ours = link::start_board("armv6", options()); }
  static void TearDownTestSuite() {
    if (is_ours) link::stop_board("armv6", options());
  }
  static link::Options options() { return {.boards = source_path("boards")}; }

  // A real board has no emulator to supply this.
  Words vmlinux() const {
    return {"-r", link::find_vmlinux(board(), used_.files, true, options()).value_or("")};
  }
  SerialLine line(const std::string& baud, const std::string& one_in = "0") const {
    return SerialLine({baud, one_in, "7", used_.console});
  }

  void expect_whole_stacks(const std::string& target) const {
    // The board's libraries, which would otherwise have to cross the line.
    const std::string initrd = link::image_folder(board(), options()) / "initrd";
    ASSERT_EQ(Job({"cpio", "-idF", initrd, "lib/*"}, {.folder = files_.path()}).finish().status, 0);
    const std::string file = files_.path() + "/profile.btr";
    Words profile = {"profile", "-g", "-t", target, "-o", file, "--sysroot", files_.path()};
    for (const Words& more : {command("hotspots", "40"), vmlinux()})
      profile.insert(profile.end(), more.begin(), more.end());
    ASSERT_THAT(run_boardtap(profile), Prints(""));
    ASSERT_THAT(run_boardtap({"export", "--format", "folded", file, "-o", file + ".folded"}),
                Prints(""));
    const std::string stacks = file_text(file + ".folded");
    const auto samples_in = [&](const std::string& leaf) {
      const std::string stack = ";main;outer;middle;inner;" + leaf + " ";
      const size_t at = stacks.find(stack);
      return at == std::string::npos ? 0 : std::stoi(stacks.substr(at + stack.size()));
    };
    EXPECT_GT(samples_in("heavy"), samples_in("medium")) << stacks;
    EXPECT_GT(samples_in("medium"), samples_in("light")) << stacks;
    EXPECT_GT(samples_in("light"), 0) << stacks;
  }

  static inline bool is_ours = false;
  Variable timeout_{"BOARDTAP_CONNECT_TIMEOUT", "120"};
  link::BoardInUse used_ = link::use_board(board(), options());
};
ON_ONE_BOARD(Serial, "armv6");

TEST_P(Serial, ASlowLineThatDamagesBytesGivesTheSameAnswers) {
  // From here on the kernel prints, at any moment, on the line that boardtap is using.
  ASSERT_THAT(shell(R"(mkfifo /tmp/noisy; rm -r /tmp/boardtap-0
      while ! read -t 1 <>/tmp/noisy; do echo '<1>a message, login: # $'; done >/dev/kmsg 2>&1 &)"),
              Prints(""));
  {
    const SerialLine bad = line("115200", "2000");
    const Outcome first = run_script(bad.target(), "probe oneshot { println(6 * 7) }");
    EXPECT_THAT(first, Prints("42\n"));
    EXPECT_THAT(first.err, ContainsRegex("sending the agent \\[#+ +\\] [0-9]+ of [0-9]+ KB"));
    for (const char* name : {"kernel-exact-count", "kernel-report-and-clear", "kernel-return",
                             "kernel-tracepoints", "kernel-variables", "kernel-vfs-read"}) {
      ScriptCase{name, board(), bad.target()}.check(vmlinux());
    }

    const std::string file = files_.path() + "/serial.btr";
    Words record = {"record",
                    "-t",
                    bad.target(),
                    "-o",
                    file,
                    "-e",
                    "syscalls:sys_enter_getppid,timer:hrtimer_start"};
    for (const Words& more : {workload("threads 250"), vmlinux()})
      record.insert(record.end(), more.begin(), more.end());
    EXPECT_THAT(run_boardtap(record),
                AllOf(Prints(""), testing::Field(&Outcome::err, HasSubstr(" 0 lost"))));
    const std::string events = run_boardtap({"report", file}).out;
    const auto is_call = [](const std::string& line) { return line.find("getppid") != line.npos; };
    EXPECT_EQ(std::ranges::count_if(split(events, '\n'), is_call), 1000);
    // This name is from the host's symbols, since kallsyms would take the line a minute.
    EXPECT_THAT(events, HasSubstr("function=hrtimer_wakeup"));
    expect_whole_stacks(bad.target());
  }
  EXPECT_THAT(shell("echo >/tmp/noisy; rm /tmp/noisy"), Prints(""));
}

TEST_P(Serial, HandlersThatAreTooLongForTheJitOfArmv6AreInterpreted) {
  std::string sums;
  for (int i = 1; i <= 100; i++) sums += "sum += $from * " + std::to_string(1001 * i) + " + $to;";
  const std::string script = R"(global sum, returns, syncs
      probe process.function("calc_sum") { )" +
                             sums + R"( }
      probe process.function("calc_sum").return { returns++ }
      probe kernel.function("ksys_sync") { syncs++ }
      probe end { printf("%d %d %d", sum, returns, syncs) })";
  // Whether the board has the JIT on or off, it has it so afterwards.
  for (const std::string jit : {"1", "0"}) {
    ASSERT_THAT(shell("echo " + jit + " >/proc/sys/net/core/bpf_jit_enable"), Prints(""));
    Words options = workload("calls");
    options.insert(options.end(), {"-v", "--engine", "kernel", "-r", vmlinux().back()});
    const Outcome outcome = run(script, options);
    EXPECT_THAT(outcome, Prints("15195150 3 0"));
    EXPECT_THAT(outcome.err, HasSubstr(" BPF programs, 1 JIT-compiled"));
    EXPECT_THAT(shell("cat /proc/sys/net/core/bpf_jit_enable"), Prints(jit + "\n"));
  }

  Words calls = workload("io");
  calls.insert(calls.begin(), {"syscalls", "-t", target(), "-r", vmlinux().back()});
  EXPECT_THAT(run_boardtap(calls), Prints(HasSubstr(R"(AT_FDCWD, "/dev/null", O_WRONLY)")));
}

TEST_P(Serial, TheConsoleComesBackWhenTheHostIsKilledOrTheCableIsPulled) {
  note_state();
  setting_.environment = {kShortTimeout};
  {
    SerialLine cable = line("4000000");
    start(cable.target(), vmlinux())->signal(SIGKILL);
    EXPECT_THAT(cable.type("\r", "login: "), HasSubstr("armv6 login: "));

    const auto job = start(cable.target(), vmlinux());
    cable.pull_out();
    const Outcome outcome = job->finish();
    EXPECT_THAT(outcome, AllOf(FailsWith("lost the link"), FailsWith("nothing came for 10 s")));
    EXPECT_THAT(outcome.out, ContainsRegex("^[0-9]+\n$"));
    // The relay has to notice by itself, so nothing is typed until it has.
    ::poll(nullptr, 0, 3000);
    cable.put_back();
    EXPECT_THAT(cable.type("\r", "login: "), HasSubstr("armv6 login: "));
  }
  expect_state_as_it_was();
}

TEST_P(Serial, AUserWhoNeedsSudoBecomesRootAndOddNamesArriveUnchanged) {
  const std::string name = "a \"b\" 'c' $HOME";
  const std::string target = "serial:guest@" + used_.console;
  const std::string script =
      R"(probe kernel.function("ksys_sync") { printf("%d %s|", uid(), @1) })";
  const Words more = {name, "--push", files_.write(name, "text|"), "-c",
                      "cat " + link::shell_word(name) + " >&2; sync"};
  Setting setting{.environment = {"BOARDTAP_PASSWORD=guest"}};
  const Outcome outcome = run_script(target, script, more, setting);
  EXPECT_THAT(outcome, Prints("0 " + name + "|"));
  EXPECT_THAT(outcome.err, HasSubstr("text|"));

  setting.environment.emplace_back("BOARDTAP_SUDO=no");
  EXPECT_THAT(run_script(target, script, more, setting), FailsWith("is not root (uid 1000)"));
}

}  // namespace
}  // namespace boardtap::test
