// The code for the BPF of Linux 4.x, run on a kernel that takes it too.
#include "support/board.h"
#include "support/script_case.h"

namespace boardtap::test {
namespace {

using testing::AllOf;
using testing::HasSubstr;

// Of the bytes that `events` writes from.
std::string sums_of_first(int count) {
  int sum = 0;
  for (int k = 0; k < count; k++) sum += k % 23 == 22 ? 0 : 33 + k * 37 % 222;
  return std::to_string(sum) + "\n";
}

class OlderBpf : public BoardTest {};
ON_ONE_BOARD(OlderBpf, "armv7");

TEST_P(OlderBpf, RunsTheScriptCases) {
  for (const char* name : {"kernel-return", "user-recursion"}) {
    ScriptCase{name, board()}.check({"--without", "map-arguments", "--engine", "split"});
  }
  for (const char* name : {"kernel-exact-count", "kernel-report-and-clear"}) {
    ScriptCase{name, board()}.check({"--without", "map-arguments", "--engine", "kernel"});
  }
  ScriptCase{"library-hard-handlers", board()}.check({"--without", "bounded-loops"});
}

TEST_P(OlderBpf, ReadsStringsUpToTheEndOfMemory) {
  Words options = command("buffers", "strings");
  options.insert(options.end(), {"--without", "event-programs", "--engine", "split"});
  EXPECT_THAT(run(R"(probe kernel.function("vfs_write") {
        if (pid() != target()) next
        print(strlen(user_string_n($buf, $count)), " ")
        try { println(strlen(user_string_n($buf + 280, 25))) } catch { println("fault") }
      })",
                  options),
              Prints("0 25\n5 25\n10 25\n255 fault\n255 25\n"));
}

TEST_P(OlderBpf, FollowsALoopThroughTailCallsAndSaysWhereItStops) {
  const std::string script = R"(probe kernel.function("vfs_write") {
        if (pid() != target()) next
        for (i = 0; i < $count * 100; i++) sum += user_uint8_error($buf + i)
        println(sum)
      })";
  for (const char* lacking : {"bounded-loops", "map-arguments"}) {
    Words options = command("events", "writes 1 3");
    options.insert(options.end(), {"--without", lacking, "-DMAXACTION=100000"});
    const Outcome outcome = run(script, options);
    EXPECT_EQ(outcome.out, sums_of_first(100) + sums_of_first(200)) << lacking;
    EXPECT_THAT(outcome, FailsWith("loop can read memory in")) << lacking;
  }
}

class BranchyLoops : public BoardTest {};
ON_ONE_BOARD(BranchyLoops, "arm64");

// Their rounds have over 8,192 branches in all. Beside a uprobe, a handler can be preempted.
TEST_P(BranchyLoops, HaveAllTheirRoundsBesideAUprobe) {
  std::string reads;
  for (int i = 0; i < 24; i++)
    reads += "if (size == " + std::to_string(i + 2) + ") sum += user_uint8_error(buf); ";
  const std::string script = R"(
      probe process.function("main") { println("main") }
      probe kernel.function("vfs_write") {
        if (pid() != target()) next
        size = $count; buf = $buf
        for (i = 0; i < size * 250; i++) { sum += user_uint8_error(buf + i); )" +
                             reads + R"( }
        println(sum)
      }
      probe kernel.function("vfs_write") {
        if (pid() != target()) next
        size = $count; buf = $buf
        for (i = 0; i < size * 40; i++) {
          for (j = 0; j < size * 4; j++) { sum += user_uint8_error(buf + i * 4 + j); )" +
                             reads + R"( }
        }
        println(sum)
      })";
  Words options = command("events", "writes 1 1");
  options.insert(options.end(), {"-v", "--engine", "split", "-DMAXACTION=100000"});
  const Outcome outcome = run(script, options);
  EXPECT_THAT(outcome, Prints("main\n" + sums_of_first(250) + sums_of_first(160)));
  // One for each handler, and one for each loop.
  EXPECT_THAT(outcome.err, HasSubstr("loaded 6 BPF programs"));
}

TEST_P(OlderBpf, WhatItCannotDoIsCapturedOrRefused) {
  Words options = command("workload", "io");
  options.insert(options.end(), {"--explain", "--without", "user-reads,event-programs"});
  const Outcome captured = run(R"(probe kernel.function("vfs_write") {
      if (pid() == target()) println(user_string_n($buf, $count)) })",
                               options);
  EXPECT_THAT(captured, Prints("alpha beta\ngamma\n"));
  EXPECT_THAT(captured.err, HasSubstr("capture: with BPF, reading a process's memory"));
  EXPECT_THAT(run(R"(probe kernel.function("vfs_write") { println(ppid()) })", options),
              AllOf(FailsWith("task_struct needs Linux 4.9"), FailsWith(":1:")));
}

}  // namespace
}  // namespace boardtap::test
