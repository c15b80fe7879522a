// Handlers in the kernel and split ones give exact results, or say what they lost.
#include <sstream>

#include "support/board.h"

namespace boardtap::test {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::Not;

Words with(Words words, const Words& more) {
  words.insert(words.end(), more.begin(), more.end());
  return words;
}

long number_in(const std::string& text, const std::string& before) {
  const size_t at = text.find(before);
  return at == std::string::npos ? -1 : std::stol(text.substr(at + before.size()));
}

class Placed : public BoardTest {
 protected:
  // `body` runs for each write that the command makes. Its size is in `size`.
  static std::string on_write(const std::string& body) {
    return "probe kernel.function(\"vfs_write\") { if (pid() != target()) next; "
           "size = ulong_arg(3); " +
           body + " }\n";
  }
  static Words writes(int threads, int each, const Words& more = {}) {
    return with(command("events", "writes " + std::to_string(threads) + " " + std::to_string(each)),
                with({"-w"}, more));
  }
  const Words in_kernel{"--engine", "kernel"};
};
ON_EACH_BOARD(Placed);

TEST_P(Placed, ProgramsAreJitCompiledAndTheSwitchIsPutBack) {
  const std::string setting = "cat /proc/sys/net/core/bpf_jit_enable";
  const std::string before = shell(setting).out;
  const Outcome outcome =
      run("global n, h; " + on_write("n += 1000000000 / size; h <<< size; println(size)") +
              "probe end { println(n, \" \", @count(h)) }",
          writes(1, 2, with(in_kernel, {"-v"})));
  EXPECT_THAT(outcome, Prints("1\n2\n1500000000 2\n"));
  EXPECT_THAT(outcome.err, HasSubstr("loaded 1 BPF programs, 1 JIT-compiled"));
  EXPECT_EQ(shell(setting).out, before);
}

TEST_P(Placed, NoUpdateIsLostOnTwoCpus) {
  EXPECT_THAT(run("global n, by, sizes; " + on_write("n++; by[execname()] += 2; sizes <<< size") +
                      R"(probe end { println(n, " ", by["events"], " ", @sum(sizes)) })",
                  writes(4, 20000, in_kernel)),
              Prints("80000 160000 800040000\n"));
}

// The threads with the lowest ids have a table of their own, and the rest are in a hash map.
TEST_P(Placed, AnArrayByThreadIsExactWhateverTheThreadsId) {
  const std::string script = "global own, kept, sum; " + on_write(R"(
      if (!(tid() in own)) own[tid()] = 100
      own[tid()] += size; sum += own[tid()]
      if (size == 2) { delete own[tid()]; sum += 1000 * (tid() in own) + own[tid()] }
      kept[0] = tid())") + R"(probe end { println(sum, " ", own[kept[0]]) })";
  // Each of four threads sums 101, 103 and 103. Only a 64-bit kernel has ids beyond the table.
  const std::string most = shell("cd /proc/sys/kernel; cat pid_max; echo 40000 >pid_max").out;
  for (const char* last : {"1000", "32800"}) {
    shell(std::string("echo ") + last + " >/proc/sys/kernel/ns_last_pid");
    EXPECT_THAT(run(script, writes(4, 3, in_kernel)), Prints("1228 103\n")) << last;
  }
  shell("cd /proc/sys/kernel; echo 2000 >ns_last_pid; echo '" + most + "' >pid_max");
}

TEST_P(Placed, RunningExtremesAreKeptInTheKernel) {
  const std::string script = "global most = 2, high = 500, least = 99, by, low; " + on_write(R"(
      if (size > most) most = size
      if (high < size) high = size
      if (size + 4 <= least) least = size + 4
      if (size - 2 > by[size % 3]) by[size % 3] = size - 2
      if (size - 3 < low[size]) low[size] = size - 3)") +
                             R"(probe end {
        printf("%d %d %d", most, high, least)
        foreach (key+ in by) printf(" %d:%d", key, by[key])
        foreach (key+ in low) printf(" %d:%d", key, low[key]) })";
  for (const char* engine : {"kernel", "split"}) {
    EXPECT_THAT(run(script, writes(4, 4, {"--engine", engine})),
                Prints("4 500 5 0:1 1:2 1:-2 2:-1"))
        << engine;
  }
}

TEST_P(Placed, CallsAreCountedByNameInTheKernel) {
  const std::string script = R"(global calls, sizes
      probe syscall_any { if (pid() == target()) calls[execname(), name]++ }
      probe syscall_any.return { if (pid() == target()) sizes[syscall_name(syscall_nr)] <<< retval }
      probe end { println(calls["events", "write"], " ", @sum(sizes["write"])) })";
  EXPECT_THAT(run(script, writes(4, 100, in_kernel)), Prints("400 20200\n"));
}

TEST_P(Placed, ASplitHandlerSendsNoHitThatPartOfATestRulesOut) {
  const std::string script = on_write(R"(
      if (size == 2 && execname() =~ "ev") println("and")
      if (size != 3 || execname() !~ "ev") next
      println("or"))");
  EXPECT_THAT(run(script, writes(1, 20000, {"-s", "4K"})), Prints("and\nor\n"));
}

TEST_P(Placed, KeysOfEveryLengthStayApartAndInOrder) {
  const std::string script = "global by, last; " + on_write(R"(
      text = size % 2 ? "123456789 123456789 123456789 1" : "123456789 123456789 123456789 12"
      if (size == 3) text = text . " and on, well past the end of any buffer that is kept padded"
      by[pid(), text] += size; last[text] = size)") +
                             R"(probe end {
        foreach (sum = [p, text] in by) printf("%d %d %d,", strlen(text), sum, last[text]) })";
  EXPECT_THAT(run(script, writes(1, 5, in_kernel)), Prints("31 6 5,32 6 4,91 3 3,"));
}

TEST_P(Placed, BinaryOutputIsTheSameFromTheKernel) {
  const std::string script = on_write(R"(
      print("<"); printf("a%8b%s%2b%c%1b:%4b", 0x3837363534333230 + size, execname(), 0x4241, 67, 68, 0x48474645)
      printf("%d>", size))");
  for (const char* engine : {"kernel", "split"}) {
    EXPECT_THAT(run(script, writes(1, 2, {"--engine", engine})),
                Prints("<a12345678eventsABCD:EFGH1><a22345678eventsABCD:EFGH2>"))
        << engine;
  }
}

TEST_P(Placed, BinaryOutputHasRoomForTextBetweenManyStrings) {
  EXPECT_THAT(run(on_write(R"(e = "e"; printf("%1b,%s,%s,%s,%s,%s,%s.", 65, e, e, e, e, e, e))"),
                  writes(1, 1, in_kernel)),
              Prints("A,e,e,e,e,e,e."));
}

TEST_P(Placed, ANameInAKeyIsCutToTheLongestString) {
  EXPECT_THAT(run("global by; " + on_write("by[execname()]++") +
                      "probe end { foreach (name in by) println(name) }",
                  writes(1, 1, with(in_kernel, {"-DMAXSTRINGLEN=4"}))),
              Prints("eve\n"));
}

TEST_P(Placed, ATimerThatClearsLosesNothing) {
  EXPECT_THAT(run("global window, total; " + on_write("window[tid()] <<< 1") + R"(
      function collect() { foreach (t in window) total += @count(window[t]); delete window }
      probe timer.ms(10) { collect() }
      probe end { collect(); println(total) })",
                  writes(4, 20000, in_kernel)),
              Prints("80000\n"));
}

TEST_P(Placed, SplitHandlersAreAtomicAndInTimeOrder) {
  EXPECT_THAT(run("global n, last, backwards; " + on_write(R"(
      n = n + 1; now = gettimeofday_ns(); if (now < last) backwards++; last = now)") +
                      "probe end { println(n, \" \", backwards) }",
                  writes(4, 5000)),
              Prints("20000 0\n"));
}

TEST_P(Placed, ATimerSeesExactlyWhatWasPrintedBeforeIt) {
  const Outcome outcome =
      run("global n; " + on_write("n++; print(\".\")") + "probe timer.ms(20), end { println(n) }",
          writes(2, 10000, in_kernel));
  ASSERT_EQ(outcome.status, 0) << outcome.err;
  std::istringstream lines(outcome.out);
  size_t dots = 0;
  for (std::string line; std::getline(lines, line);) {
    const size_t count_at = line.find_first_not_of('.');
    dots += count_at;
    ASSERT_EQ(line.substr(count_at), std::to_string(dots));
  }
  EXPECT_EQ(dots, 20000);
}

TEST_P(Placed, NothingShowsAfterExit) {
  EXPECT_THAT(
      run(on_write("if (size > 500) { println(\"once\"); exit() }"), writes(4, 100000, in_kernel)),
      Prints("once\n"));
  EXPECT_THAT(run("global n, all; " + on_write("all++") + on_write("if (++n == 1000) exit()") +
                      "probe end { println(n, \" \", all >= n && all <= n + 1) }",
                  writes(2, 3000)),
              Prints("1000 1\n"));
  EXPECT_THAT(run("global n, seen; " + on_write("n++") +
                      "probe timer.ms(30) { if (n > 0) { seen = n; exit() } }"
                      "probe end { println(n - seen) }",
                  writes(2, 10000000, in_kernel)),
              Prints("0\n"));
}

TEST_P(Placed, DeliveredPlusLostIsMade) {
  for (const char* engine : {"kernel", "split"}) {
    const Outcome outcome =
        run(on_write("print(\".\")"), writes(4, 5000, {"-s", "4K", "--engine", engine}));
    EXPECT_THAT(outcome, FailsWith("raise it with -s"));
    EXPECT_EQ(outcome.out.size() + number_in(outcome.err, "lost "), 20000);
  }
}

TEST_P(Placed, ReturnProbesKeepUpWithBlockedThreads) {
  const Outcome outcome = run(R"(global n
      probe kernel.function("vfs_read").return {
        if (pid() == target() && tid() != pid() && @entry(ulong_arg(3)) == 1) n += returnval()
      }
      probe end { println(n) })",
                              with(command("events", "blocked 300"), in_kernel));
  EXPECT_THAT(outcome, Prints("300\n"));
  EXPECT_THAT(outcome.err, Not(HasSubstr("missed")));
}

TEST_P(Placed, MissedReturnsAreReported) {
  const Outcome outcome = run(R"(global n
      probe kernel.function("pipe_read").return.maxactive(10) { if (pid() == target()) n++ }
      probe end { println("seen ", n) })",
                              command("events", "blocked 40"));
  EXPECT_LE(number_in(outcome.out, "seen "), 10) << outcome;
  EXPECT_GE(number_in(outcome.err, "the kernel missed "), 30) << outcome;
  EXPECT_THAT(outcome.err, HasSubstr("than .maxactive allows"));
}

TEST_P(Placed, AFailedReadIsAnErrorOnlyWhereItIsReached) {
  for (const char* engine : {"kernel", "split"}) {
    const Outcome outcome =
        run(on_write("println(size)\nif (size == 2) println(kernel_long(8))\nprintln(\"on\")"),
            writes(1, 5, {"--engine", engine}));
    EXPECT_EQ(outcome.out, "1\non\n2\n");
    EXPECT_THAT(outcome, AllOf(FailsWith("cannot read kernel memory at 0x8"), FailsWith(":2:")));
  }
  EXPECT_THAT(run(on_write(R"(if (execname() =~ "^no") println(kernel_long(8)) else print("."))"),
                  writes(1, 3)),
              Prints("..."));
}

TEST_P(Placed, AFullArrayIsAnError) {
  for (const int each : {5, 50}) {
    const Outcome outcome =
        run("global a[4]; " + on_write("a[size]++"), writes(1, each, in_kernel));
    EXPECT_THAT(outcome, FailsWith("'a'"));
    EXPECT_EQ(outcome.err.find("error:"), outcome.err.rfind("error:")) << outcome;
  }
}

TEST_P(Placed, EachHitOnAFullArrayIsCounted) {
  const Outcome outcome = run(
      "global a[4], n; " + on_write("a[size % 6]++; n++") + "probe end { println(n); delete a }",
      with(command("events", "writes 1 60"), {"--suppress-handler-errors"}));
  EXPECT_THAT(outcome, Prints(testing::StartsWith("40\n")));
  EXPECT_THAT(outcome.err, HasSubstr("suppressed 20 handler errors"));
}

TEST_P(Placed, AnAddressSavedAtEntryCanBeReadBySplitReturnHandler) {
  EXPECT_THAT(run(R"(probe kernel.function("vfs_write").return {
        if (pid() == target()) print(sprintf("<%s>", user_string_n(@entry(ulong_arg(2)), returnval())))
      })",
                  writes(1, 3)),
              Prints("<!><!F><!Fk>"));
}

TEST_P(Placed, TheVerifierTakesALoopWhoseStepVaries) {
  EXPECT_THAT(run(on_write("for (k = 0; k < 40; n++) k += user_uint8_error(ulong_arg(2) + k) & 1 "
                           "? 1 : 8; println(n, \" \", k)"),
                  writes(1, 1)),
              Prints("6 41\n"));
}

TEST_P(Placed, NestedLoopsReadMemory) {
  EXPECT_THAT(run(on_write(R"(for (i = 0; i < 3; i++) {
        for (j = 0; j <= i; j++) printf("%02x", user_uint8(ulong_arg(2) + i * 4 + j))
        printf("|%02x\n", user_uint8(ulong_arg(2) + i))
      })"),
                  writes(1, 1)),
              Prints("21|21\nb5da|46\n6b90b5|6b\n"));
}

TEST_P(Placed, ATimerSeesNoEventFromItsFuture) {
  EXPECT_THAT(run("global last, early = 0; " + on_write("last = gettimeofday_ns()") +
                      "probe timer.ms(5) { early += gettimeofday_ns() < last }"
                      "probe end { println(early) }",
                  writes(2, 10000, in_kernel)),
              Prints("0\n"));
}

TEST_P(Placed, ALoopTooLongToCaptureIsNeverSilent) {
  EXPECT_THAT(
      run(on_write("try { for (k = 0; k < 300; k++) n += user_uint8_error(ulong_arg(2) + k) } "
                   "catch {} println(n)"),
          writes(1, 1, {"-DMAXACTION=10000"})),
      FailsWith("read memory in too long a loop"));
}

TEST_P(Placed, WhatAKilledAgentLeftIsSweptUp) {
  const std::string events = " /sys/kernel/tracing/kprobe_events";
  ASSERT_THAT(shell("echo 'p:boardtap/bt4000000_0 vfs_write' >>" + events +
                    "; echo 'p:another/tracer vfs_write' >>" + events),
              Prints(""));
  EXPECT_THAT(run(on_write("println(size)"), writes(1, 1)), Prints("1\n"));
  EXPECT_THAT(shell("cat" + events + "; echo '-:another/tracer' >>" + events),
              Prints(AllOf(HasSubstr("another/tracer"), Not(HasSubstr("bt4000000")))));
}

}  // namespace
}  // namespace boardtap::test
