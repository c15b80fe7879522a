// With no BPF, handlers give exact results or say what they lost, and leave ftrace as it was.
#include "support/board.h"
#include "support/script_case.h"

namespace boardtap::test {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::Not;

long number_in(const std::string& text, const std::string& before) {
  const size_t at = text.find(before);
  return at == std::string::npos ? -1 : std::stol(text.substr(at + before.size()));
}

class Captured : public BoardTest {
 protected:
  // The vendor board is left to choose the engine.
  static Words engine() { return board() == "vendor" ? Words() : Words{"--engine", "capture"}; }
  static Outcome run(const std::string& script, Words options, const Words& more = {}) {
    for (const Words& words : {engine(), more}) {
      options.insert(options.end(), words.begin(), words.end());
    }
    return BoardTest::run(script, options);
  }
  // `body` runs for each write that the command makes.
  static std::string on_write(const std::string& body) {
    return "probe kernel.function(\"vfs_write\") { if (pid() != target()) next; "
           "buf = pointer_arg(2); size = ulong_arg(3); " +
           body + " }\n";
  }
};
INSTANTIATE_TEST_SUITE_P(, Captured, testing::Values("vendor", "arm64"),
                         [](const auto& each) { return each.param; });

class CapturedOnVendor : public Captured {};
ON_ONE_BOARD(CapturedOnVendor, "vendor");

TEST_P(Captured, RunsTheScriptCases) {
  for (const char* name : {"kernel-variables", "kernel-return", "kernel-tracepoints"}) {
    ScriptCase{name, board()}.check(engine());
  }
}

TEST_P(CapturedOnVendor, RunsMoreScriptCases) {
  for (const char* name :
       {"kernel-exact-count", "kernel-report-and-clear", "kernel-vfs-read", "kernel-memory",
        "kernel-defined", "kernel-wide-arguments", "kernel-entry-recursion", "kernel-kprobe",
        "kernel-syscall", "kernel-trace-fields", "kernel-trace-names"}) {
    ScriptCase{name, board()}.check();
  }
}

TEST_P(Captured, AFailedReadIsNeverAValueNorAValueAFailure) {
  const Outcome outcome =
      run(on_write(R"(try { printf("%x ", user_uint32_error(buf)) } catch { print("fault ") })"),
          command("buffers", "numbers"), {"--explain"});
  EXPECT_THAT(outcome, Prints("7 fault a5a5a5a5 5a5a5a5a fault 78787878 0 "));
  EXPECT_THAT(outcome.err, HasSubstr(board() == "vendor" ? "capture: the kernel has no BPF"
                                                         : "capture: --engine says so"));
}

TEST_P(Captured, AStringWithALengthNeedsNoNul) {
  EXPECT_THAT(run(on_write(R"(s = user_string_n(buf, size); println(strlen(s), substr(s, 0, 6)))"),
                  command("buffers", "strings"), {"-DMAXSTRINGLEN=512"}),
              Prints("0\n5short\n10xxxxxx\n300xxxxxx\n511xxxxxx\n"));
}

TEST_P(Captured, AStringTooLongForFtraceIsCounted) {
  const Outcome outcome =
      run(on_write(R"(printf("<%s>", user_string(buf, "fault")))"), command("buffers", "strings"));
  // The last three run to the end of memory, which is over a page away for two of them.
  EXPECT_EQ(outcome.out, "<><short><fault>");
  EXPECT_THAT(outcome, FailsWith("lost 2 hits whose strings"));
}

TEST_P(CapturedOnVendor, AFailedReadIsAnErrorOnlyWhereItIsReached) {
  const Outcome outcome = run(on_write(R"(println(size)
      if (size == 2) println(kernel_string(kernel_pointer(size + 6) + 4))
      println("on"))"),
                              command("events", "writes 1 5"));
  EXPECT_EQ(outcome.out, "1\non\n2\n");
  EXPECT_THAT(outcome, AllOf(FailsWith("cannot read kernel memory at 0x8"), FailsWith(":2:")));
}

TEST_P(Captured, FiltersLeaveOutOnlyWhatTheHandlerWould) {
  const Outcome outcome = run(R"(probe kernel.function("vfs_write") {
        if (execname() != "events" || int_arg(3) < -1 || ulong_arg(3) >= 4 || !$file->f_mode) next
        print(int_arg(3))
      })",
                              command("events", "writes 1 9"), {"-v"});
  EXPECT_THAT(outcome, Prints("123"));
  EXPECT_THAT(outcome.err, AllOf(HasSubstr("COMM == \"events\""), HasSubstr(" >= -1"),
                                 HasSubstr(" < 4"), Not(HasSubstr("refused"))));
}

TEST_P(CapturedOnVendor, HandlersRunInScriptOrderAndHitsInTimeOrder) {
  EXPECT_THAT(
      run("global n, last, wrong; " + on_write("if (n++ % 2) wrong++") + on_write(R"(
      now = gettimeofday_ns(); if (now < last || n++ % 2 == 0) wrong++; last = now)") +
              R"(probe timer.ms(10) { if (gettimeofday_ns() < last) wrong++; last = gettimeofday_ns() }
      probe end { println(n, " ", wrong) })",
          command("events", "writes 4 3000")),
      Prints("24000 0\n"));
}

TEST_P(Captured, DeliveredPlusLostIsMade) {
  // The loop makes the agent far slower than the events.
  const Outcome outcome =
      run("global n; " + on_write("if (++n < 20) for (i = 0; i < 20000; i++) {}") +
              "probe end { println(\"delivered \", n) }",
          command("events", "writes 4 5000"), {"-s", "16K", "-DMAXACTION=10000000"});
  EXPECT_THAT(outcome, FailsWith("raise it with -s"));
  EXPECT_EQ(number_in(outcome.out, "delivered ") + number_in(outcome.err, "lost "), 20000);
}

TEST_P(CapturedOnVendor, LossIsCountedInHitsHoweverManyRecordsEachTakes) {
  const std::string slow = "if (++n < 20) for (i = 0; i < 20000; i++) {}";
  const std::pair<std::string, Words> cases[] = {
      {on_write("text = user_string(buf); if (text == \"\") print(user_int(buf + 22));" + slow),
       command("events", "writes 4 2000")},
      // The kernel cannot filter this one by process, so it is on a function that no other calls.
      {R"(probe kernel.function("sys_getppid").return { if (pid() != target() || !@entry(tid())) next; )" +
           slow + "}",
       workload("threads 2000")}};
  for (const auto& [probe, load] : cases) {
    const Outcome outcome = run("global n; " + probe + "probe end { println(\"delivered \", n) }",
                                load, {"-s", "16K", "-DMAXACTION=10000000"});
    EXPECT_THAT(outcome, FailsWith("raise it with -s"));
    EXPECT_EQ(number_in(outcome.out, "delivered ") + number_in(outcome.err, "lost "), 8000)
        << probe;
  }
}

// write_null starts with `push {lr}`. Either the CPU runs its emulation, or no probe goes there.
TEST_P(CapturedOnVendor, AKprobeOnAPushOfOneRegisterNeverCrashesTheKernel) {
  for (const Words& symbols : {Words(), Words{"--without", "debug-files"}}) {
    const Outcome outcome =
        run(R"(global n; probe kprobe.function("write_null") { n += pid() == target() }
                                   probe end { print(n) })",
            command("events", "writes 1 3"), symbols);
    EXPECT_THAT(outcome,
                testing::AnyOf(Prints("3"), FailsWith("is on a push or pop of one register")));
  }
  EXPECT_THAT(shell("dmesg | grep -c Oops; true"), Prints("0\n"));
}

TEST_P(CapturedOnVendor, TheOrderOfReturnProbesIsTried) {
  const Outcome outcome = run(R"(probe kernel.function("getname_flags").return {
        if (pid() == target() && isinstr(name = kernel_string($return->name), "such")) println(name)
      })",
                              command("workload", "io"), {"-v"});
  EXPECT_THAT(outcome, Prints("/no/such/file\n/no/such/dir/new\n"));
  EXPECT_THAT(outcome.err, HasSubstr("return probes run oldest first"));
}

// With one slot only the outermost call of each recursion returns through the probe.
TEST_P(CapturedOnVendor, AMissedReturnDoesNotShiftTheOthers) {
  const Outcome outcome = run(R"(probe kernel.function("__ep_eventpoll_poll").return.maxactive(1) {
        if (pid() == target()) print(@entry($depth))
      })",
                              command("arguments", "nested"));
  EXPECT_THAT(outcome, Prints("111"));
  EXPECT_THAT(outcome.err, HasSubstr("the kernel missed 3 hits"));
}

TEST_P(CapturedOnVendor, ABacktraceSavedAtTheEntryGoesPastTheCaller) {
  EXPECT_THAT(run(R"(probe kernel.function("version_proc_show").return {
                       print_syms(@entry(backtrace())) })",
                  {"-c", "grep -q Linux /proc/version"}),
              Prints(HasSubstr("seq_read_iter")));
}

TEST_P(CapturedOnVendor, TheAgentsOwnOutputIsNotTraced) {
  EXPECT_THAT(run(R"(probe kernel.function("vfs_write") { println(execname()) })",
                  command("events", "writes 1 2")),
              Prints("events\nevents\n"));
}

TEST_P(CapturedOnVendor, SamplesAreOfWhatTheyInterruptedAndInOrderWithHitsAndTicks) {
  ScriptCase{"kernel-profile", board()}.check();
  const std::string script = R"(global last, late, wrong, cpus, samples, switches
      function in_order() { now = ktime_get_ns(); if (now < last) late++; last = now }
      probe timer.profile.freq.hz(199) {
        in_order()
        cpus[cpu()]++
        if (tid() == 0 && execname() != sprintf("swapper/%d", cpu())) wrong++
        if (pid() != target() || execname() != "dd") next
        if (tid() != pid()) wrong++
        samples++
      }
      probe kernel.trace("sched_switch") { in_order(); switches++ }
      probe timer.ms(20) { in_order(); if (samples > 20 && switches && cpus[0] && cpus[1]) exit() }
      probe end { println(late, " ", wrong) })";
  EXPECT_THAT(run(script, {"-c", "dd if=/dev/zero of=/dev/null bs=1"}), Prints("0 0\n"));
}

TEST_P(CapturedOnVendor, WhatNeedsBpfIsRefused) {
  EXPECT_THAT(run("probe timer.profile { println(kernel_int(addr())) }", {}),
              FailsWith("timer.profile cannot read memory without BPF"));
  EXPECT_THAT(run(on_write("\nfor (p = buf; p; p = user_long(p)) println(p)"), {}),
              AllOf(FailsWith("cannot be made without BPF"), FailsWith(":2:"),
                    FailsWith("CONFIG_BPF_SYSCALL")));
  EXPECT_THAT(run(on_write("println(size)"), {"--engine", "split"}), FailsWith("needs BPF"));
  const Outcome late = run(R"(function peek(at) { return kernel_int(at) }
      probe begin { println("began"); exit() } probe end { println(peek(8)) })",
                           {});
  EXPECT_THAT(late, AllOf(FailsWith("probe end reads the kernel's memory"),
                          FailsWith("CONFIG_BPF_SYSCALL")));
  EXPECT_EQ(late.out, "");
}

TEST_P(CapturedOnVendor, LeavesOtherTracersAloneAndSweepsUpAfterAKilledAgent) {
  const std::string enter = "cd /sys/kernel/debug/tracing; ";
  const std::string state =
      enter + "ls instances; cat kprobe_events set_event trace_clock tracing_on";
  ASSERT_THAT(shell(enter + "mkdir instances/another; echo 'p:another/tracer vfs_write' "
                            ">>kprobe_events; echo 1 >events/another/enable"),
              Prints(""));
  const std::string before = shell(state).out;

  Job killed(boardtap_words(
      {"run", "-t", target(), "-e",
       on_write("println(user_string(buf))") + "probe begin { println(stp_pid(), \" is up\") }"}));
  killed.wait_for_out("is up");
  // With its keeper gone too, its buffers are left for the next run.
  shell("killall -9 boardtap-undo; kill -9 " + std::to_string(std::stol(killed.out())));
  killed.finish();
  EXPECT_THAT(shell(state).out, AllOf(HasSubstr("boardtap-"), HasSubstr("p:boardtap/")));

  EXPECT_THAT(run(on_write("print(size)"), command("events", "writes 1 2")), Prints("12"));
  EXPECT_EQ(shell(state).out, before);
  EXPECT_THAT(shell(enter + "grep -c 'events-.*tracer' trace; echo 0 >events/another/enable; "
                            "echo -:another/tracer >>kprobe_events; rmdir instances/another"),
              Prints("2\n"));
}

TEST_P(CapturedOnVendor, TheBoardIsAsPoorAsItStandsFor) {
  EXPECT_THAT(shell("nproc; awk '/MemTotal/ { print ($2 < 65536) }' /proc/meminfo; "
                    "test -e /tmp || touch /file 2>&1; grep -c t16_emulate_push /proc/kallsyms"),
              Prints("2\n1\ntouch: /file: Read-only file system\n1\n"));
}

}  // namespace
}  // namespace boardtap::test
