// What the agent does to the kernel around a run, and what it does on kernels that offer less.
#include "link/text.h"
#include "support/board.h"

namespace boardtap::test {
namespace {

using testing::HasSubstr;

class Kernel : public BoardTest {};
ON_EACH_BOARD(Kernel);

TEST_P(Kernel, AWildcardLeavesNoProbeAndNoSwitchBehind) {
  const std::string state =
      "cat /sys/kernel/rcu_expedited /proc/sys/net/core/bpf_jit_enable "
      "/sys/kernel/tracing/kprobe_events";
  const std::string before = shell(state).out;
  Words options = command("events", "writes 1 7");
  options.emplace_back("--explain");
  const Outcome outcome = run(R"(global n
      probe kernel.function("vfs_*").call { if (pid() == target()) n[ppfunc()]++ }
      probe end { println(n["vfs_write"]) })",
                              options);
  EXPECT_THAT(outcome, Prints("7\n"));
  EXPECT_THAT(outcome.err, HasSubstr(" more sites of the probe at <input>:2:13: "));
  EXPECT_THAT(outcome.err, testing::Not(HasSubstr("vfs_write")));
  EXPECT_EQ(shell(state).out, before);
}

// The timer's interrupt often lands inside the handler of a system call.
TEST_P(Kernel, TracepointsThatInterruptEachOtherLoseNothing) {
  const Outcome outcome = run(R"(global all, by, calls, ticks
      probe kernel.trace("sys_enter") { all++; by["both"]++; calls++ }
      probe kernel.trace("hrtimer_expire_entry"), timer.profile { all++; by["both"]++; ticks++ }
      probe timer.ms(50) { by["timer"]++ }
      probe end { println(all - calls - ticks, " ", by["both"] - all, " ", calls > 20000, ticks > 0) })",
                              command("events", "writes 2 10000"));
  EXPECT_THAT(outcome, Prints("0 0 11\n"));
}

class AnyKernel : public BoardTest {};
ON_ONE_BOARD(AnyKernel, "arm64");

TEST_P(AnyKernel, OutputDoesNotFeedItsOwnProbe) {
  const std::string script = R"(probe begin { println("begin") }
      probe vfs.write { if (pid() == stp_pid() || execname() == "dropbear") println("own") })";
  const Outcome quiet = run(script, {"-T", "1", "-v"});
  EXPECT_THAT(quiet, Prints("begin\n"));
  EXPECT_THAT(quiet.err, HasSubstr("left out"));
  EXPECT_THAT(run(script, {"-T", "1", "-DTRACE_SELF"}), Prints(HasSubstr("own\n")));
}

TEST_P(AnyKernel, OnlyTheProcessesThatCarryTheOutputAreLeftOut) {
  Job job(boardtap_words({"run", "-v", "-t", target(), "-T", "60", "-e", R"(
      probe syscall.accept { println(execname()); exit() })"}));
  job.wait_for_err("live");
  shell("true");
  EXPECT_THAT(job.finish(), Prints("dropbear\n"));
  const std::string through_pipes = "exec:" + link::shell_word(build_path("boardtap")) +
                                    " board shell " + board() + " 'sh | cat | cat'";
  EXPECT_THAT(run_script(through_pipes, R"(probe begin { println("begin") }
      probe syscall.write { println(execname()) })",
                         {"-T", "0.5"}),
              Prints("begin\n"));
}

// The command shows where the probes are on its standard error.
TEST_P(AnyKernel, AnEntryProbedPastItsPrologueSeesWhatTheFirstInstructionDoes) {
  const std::string script = R"(
      probe kernel.function("vfs_write"), kernel.function("ksys_write") {
        if (pid() != target() || execname() != "dd") next
        println(ppfunc(), " ", ulong_arg(3), " ", symname(addr()), " ", addr() & 0xfff)
        println(user_string_n($buf, 2))
      }
      probe kernel.function("vfs_write") { if (pid() == target()) println($file->f_mode) })";
  const std::string command =
      "sh -c 'cut -d+ -f2 /sys/kernel/tracing/kprobe_events >&2; "
      "exec dd if=/proc/version of=/dev/null bs=5 count=2 status=none'";
  const Outcome late = run(script, {"-c", command});
  const Outcome first = run(script, {"-c", command, "-DFIRST_INSTRUCTION"});
  EXPECT_THAT(first, Prints(HasSubstr("vfs_write 5 vfs_write ")));
  EXPECT_THAT(late, Prints(first.out));
  EXPECT_NE(late.err, first.err);
}

TEST_P(AnyKernel, TracefsIsFoundUnmountedOrOnlyUnderDebugfs) {
  for (const std::string setup : {"umount /sys/kernel/tracing /sys/kernel/debug",
                                  "mount -t tmpfs none /sys/kernel; mkdir /sys/kernel/debug"}) {
    const std::string shell = "exec:" + link::shell_word(build_path("boardtap")) + " board shell " +
                              board() + " unshare -m sh -c " +
                              link::shell_word(setup + "; exec sh");
    const Outcome outcome = run_script(shell, R"(probe vfs.read { println("read"); exit() })",
                                       {"-c", "cat /proc/mounts"});
    EXPECT_THAT(outcome, Prints(HasSubstr("read\n"))) << setup;
  }
}

}  // namespace
}  // namespace boardtap::test
