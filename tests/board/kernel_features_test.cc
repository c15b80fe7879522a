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
  EXPECT_THAT(run(R"(global n
      probe kernel.function("vfs_*").call { if (pid() == target()) n[ppfunc()]++ }
      probe end { println(n["vfs_write"]) })",
                  command("events", "writes 1 7")),
              Prints("7\n"));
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
