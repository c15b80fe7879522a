// Backtraces, and the ready tools against loads whose answers are known.
#include <sstream>

#include "support/board.h"

namespace boardtap::test {
namespace {

using testing::AllOf;
using testing::ContainsRegex;
using testing::HasSubstr;
using testing::MatchesRegex;
using testing::Not;

// Prints a backtrace's functions in a line.
const std::string kNames = R"(
  function names(label, trace) {
    for (word = tokenize(trace, " "); word != ""; word = tokenize(" "))
      label .= " " . (word == "..." ? word : symname(strtol(word, 16)))
    println(label)
  }
)";

class Backtraces : public BoardTest {
 protected:
  static std::string to_program() {
    return board() == "arm64" ? "( [a-z0-9_.]+)* el0_svc el0t_64_sync_handler el0t_64_sync\n"
                              : "( [a-z_]+)? (ret_fast_syscall|__sys_trace_return)\n";
  }
};
INSTANTIATE_TEST_SUITE_P(, Backtraces, testing::Values("armv7", "arm64", "vendor"),
                         [](const auto& each) { return each.param; });

TEST_P(Backtraces, ReachTheSystemCallFromAnEntry) {
  const Outcome outcome = run(kNames + R"(
    probe kernel.function("read_zero") {
      if (pid() != target()) next
      names("entry", backtrace())
      println(symname(caller_addr()), " ", symfile(stack(1)), " ", modname(stack(1)))
      print_syms(callers(1))
      exit()
    })",
                              workload("io"));
  EXPECT_THAT(outcome, Prints(MatchesRegex("entry read_zero vfs_read ksys_read" + to_program() +
                                           "vfs_read fs/read_write.c kernel\n"
                                           " 0x[0-9a-f]+ : read_zero.0x[0-9a-f/x]+ .kernel.\n"
                                           " 0x[0-9a-f]+ : vfs_read.0x[0-9a-f/x]+ .kernel.\n")));
}

TEST_P(Backtraces, StartAtReturnsAndTracepointsOrAreRefused) {
  const Outcome outcome = run(kNames + R"(
    global seen
    probe kernel.function("read_zero") {
      if (pid() == target() && !seen["entry"]++) println(substr(caller(), 0, 11))
    }
    probe kernel.function("read_zero").return {
      if (pid() == target() && !seen["return"]++) names("return", backtrace())
    }
    probe kernel.trace("sched_process_exit") { if (pid() == target()) names("event", backtrace()) })",
                              workload("io"));
  if (board() == "vendor") {
    EXPECT_THAT(outcome, FailsWith("a backtrace cannot be taken"));
    return;
  }
  EXPECT_THAT(outcome,
              Prints(MatchesRegex("vfs_read 0x\nreturn vfs_read ksys_read" + to_program() +
                                  "event do_exit do_group_exit [a-z0-9_]+" + to_program())));
}

class Tools : public BoardTest {
 protected:
  static Outcome tool(const Words& words, const Words& load) {
    Words all = {"run", "-t", target()};
    all.insert(all.end(), words.begin(), words.end());
    all.insert(all.end(), load.begin(), load.end());
    return run_boardtap(all);
  }
  static Words script(const std::string& commands) { return {"-c", commands + "; true"}; }
};

class ToolsOn32Bits : public Tools {};
ON_ONE_BOARD(ToolsOn32Bits, "armv7");
class ToolsOn64Bits : public Tools {};
ON_ONE_BOARD(ToolsOn64Bits, "arm64");
class ToolsWithNoBpf : public Tools {};
ON_ONE_BOARD(ToolsWithNoBpf, "vendor");

TEST_P(ToolsWithNoBpf, OpensnoopShowsResults) {
  EXPECT_THAT(tool({"opensnoop"}, workload("io")),
              Prints(ContainsRegex(" workload +3 +\"/dev/zero\"\n"
                                   " +[0-9]+ workload +4 +\"/dev/null\"\n"
                                   " +[0-9]+ workload +ENOENT +\"/no/such/file\"\n")));
}

TEST_P(ToolsOn64Bits, ExecsnoopShowsWhatStarted) {
  EXPECT_THAT(tool({"execsnoop"}, script("/no/such 2>/dev/null; /bin/sleep 0 '0.0'")),
              Prints(AllOf(ContainsRegex(" sh +/bin/sleep .*sleep\", \"0\", \"0.0\""),
                           Not(ContainsRegex("\"/no/such\"")))));
}

TEST_P(ToolsOn32Bits, SyscountCountsEveryThread) {
  EXPECT_THAT(tool({"syscount"}, workload("threads 500")),
              Prints(ContainsRegex("NAME\n +2000 +0  getppid\n")));
}

TEST_P(ToolsOn64Bits, SlowcallsShowsOnlySlowOnes) {
  EXPECT_THAT(tool({"slowcalls", "400"}, script("/bin/sleep 0.01; /bin/sleep 0.5")),
              Prints(AllOf(ContainsRegex(
                               " sleep +([5-9][0-9]{2}|[0-9]{4})\\.[0-9]+  [a-z_]*nanosleep = 0\n"),
                           Not(ContainsRegex("nanosleep.*nanosleep")))));
}

TEST_P(ToolsWithNoBpf, RunqlatFindsAStarvedThread) {
  EXPECT_THAT(tool({"runqlat"}, command("known", "starve")),
              Prints(ContainsRegex(" ([2-9][0-9]{5}|[0-9]{7})  starved\n")));
}

// Each of ten pings over the loopback device raises NET_RX.
TEST_P(ToolsOn64Bits, IrqtimeCountsInterrupts) {
  EXPECT_THAT(
      tool({"irqtime"}, script("ping -q -c 10 -i 0.01 127.0.0.1 >/dev/null")),
      Prints(AllOf(ContainsRegex("soft +[1-9][0-9]+ +[1-9][0-9]* +[0-9]+  NET_RX\n"),
                   ContainsRegex("[0-9] +[1-9][0-9]* +[1-9][0-9]* +[0-9]+  arch_timer\n"))));
}

TEST_P(ToolsOn64Bits, BiolatencyCountsRequests) {
  ASSERT_THAT(shell("truncate -s 1M /tmp/tools.disk && losetup /dev/loop5 /tmp/tools.disk"),
              Prints(""));
  const Outcome outcome =
      tool({"biolatency"}, script("dd if=/dev/zero of=/dev/loop5 bs=4096 count=7 oflag=direct; "
                                  "dd if=/dev/loop5 of=/dev/null bs=4096 count=3 iflag=direct"));
  EXPECT_THAT(shell("losetup -d /dev/loop5 && rm /tmp/tools.disk"), Prints(""));
  EXPECT_THAT(outcome,
              Prints(AllOf(HasSubstr("device 7:5, 7 writes"), HasSubstr("device 7:5, 3 reads"))));
}

TEST_P(ToolsOn32Bits, FaultsCountsTouchedPages) {
  const Outcome outcome = tool({"faults"}, command("known", "touch"));
  ASSERT_THAT(outcome, Prints(HasSubstr(" known ")));
  const long by_kernel = std::stol(outcome.out);
  long minor = 0;
  std::istringstream(outcome.out.substr(outcome.out.find(" known ") + 7)) >> minor;
  // The kernel's count includes the faults before the exec, and ours those of printing it.
  EXPECT_GE(minor, 3000);
  EXPECT_NEAR(minor, by_kernel, 60);
}

TEST_P(ToolsWithNoBpf, SigsnoopShowsAnIgnoredSignal) {
  EXPECT_THAT(tool({"sigsnoop"}, workload("family")),
              Prints(ContainsRegex("(SIGCHLD +[0-9]+ workload +ignored\n.*){3}"
                                   "workload +SIGUSR1 +[0-9]+ workload +ignored\n")));
}

TEST_P(ToolsWithNoBpf, TheTargetSetHasTheChildrenThatAreAlreadyThere) {
  const std::string pids =
      shell(
          "sh -c 'sleep 600 & echo -n $$ $! >/dev/pids; wait' >/dev/null 2>&1 </dev/null &"
          "until [ -s /dev/pids ]; do usleep 10000; done; cat /dev/pids; rm /dev/pids")
          .out;
  const std::string parent = pids.substr(0, pids.find(' '));
  const std::string child = pids.substr(pids.find(' ') + 1);
  EXPECT_THAT(
      run("probe begin { println(target_set_pid(" + child + "), target_set_pid(1)) exit() }",
          {"-x", parent}),
      Prints("10\n"));
  shell("kill " + child);
}

// The emulated machine has one GPIO controller.
TEST_P(ToolsOn64Bits, GpiosnoopShowsALineBeingSet) {
  EXPECT_THAT(tool({"gpiosnoop"}, script("cd /sys/class/gpio; line=$(cat gpiochip*/base); "
                                         "echo $line >export; echo high >gpio$line/direction; "
                                         "echo 0 >gpio$line/value; echo in >gpio$line/direction; "
                                         "echo $line >unexport")),
              Prints(ContainsRegex("gpio[0-9]+ +set 1\n.* output\n.* set 0\n.* input\n")));
}

TEST_P(ToolsOn32Bits, TheBusToolsAttach) {
  for (const char* name : {"i2csnoop", "spisnoop"}) {
    EXPECT_THAT(tool({name, "bytes"}, {"-T", "0.01"}), Prints("")) << name;
    EXPECT_THAT(tool({name}, {"-p4", "--without", "bpf,debug-files"}), Prints("")) << name;
  }
}

}  // namespace
}  // namespace boardtap::test
