// The order of a run and each way that it can end, on the target "local".
#include <csignal>
#include <filesystem>
#include <thread>

#include "support/command.h"
#include "support/paths.h"

namespace boardtap::test {
namespace {

using namespace std::chrono_literals;
using testing::AllOf;
using testing::HasSubstr;
using testing::Not;

const std::string kLast = R"( probe end { print("end") } probe error { print("error") })";
// Tells the test the agent's pid.
const std::string kWaiting = R"(probe begin { printf("%d\n", pid()) })" + kLast;
const std::string kFlood = R"(probe timer.us(200) { printf("%400d\n", 1) })";

Outcome run(const std::string& script, const Words& more = {}) {
  return run_script("local", script, more);
}

// `line` runs boardtap as "$@".
Words in_shell(const std::string& line, const std::string& script) {
  Words words = {"bash", "-o", "pipefail", "-c", line, "bash"};
  for (const std::string& word : boardtap_words({"run", "-e", script})) words.push_back(word);
  return words;
}

TEST(Order, SequenceNumbersThenScriptOrder) {
  EXPECT_THAT(run("probe end(1) { print(6) } probe begin(2) { print(4); exit() } probe end { "
                  "print(5) } probe begin { print(2) } probe begin { print(3) } "
                  "probe begin(-1) { print(1) }"),
              Prints("123456"));
}

TEST(Order, ExitFinishesItsHandlerAndThenOnlyEndProbesRun) {
  EXPECT_THAT(run("probe begin { exit(); print(1) } probe begin { print(2) } "
                  "probe timer.us(100) { print(3) } probe end { exit() }" +
                  kLast),
              Prints("1end"));
}

TEST(Order, WarningsStayInPlaceAmongOutput) {
  Job job(in_shell("\"$@\" 2>&1", R"(probe oneshot { println(1); warn("two"); println(3) })"));
  EXPECT_THAT(job.finish(), Prints(testing::MatchesRegex("1\nwarning: two\n.*3\n")));
}

TEST(Timers, EveryTickUpToTheDeadlineRunsInOrder) {
  EXPECT_THAT(run("probe timer.ms(30) { print(3) } probe timer.ms(20) { print(2) }" + kLast,
                  {"-T", "0.12"}),
              Prints("2323223232end"));
}

TEST(Timers, AnImpossibleRateIsReportedAndStarvesNothing) {
  const std::string busy =
      "global n probe timer.us(100) { for (i = 0; i < 200000; i++) n++ } probe end { print(n > 0) "
      "}";
  const std::string no_limit = "-DMAXACTION=1000000";
  for (const Outcome& outcome : {run(busy, {no_limit, "-T", "0.2"}),
                                 run(busy + " probe timer.ms(500) { exit() }", {no_limit})}) {
    EXPECT_THAT(outcome, Prints("1"));
    EXPECT_THAT(outcome.err, HasSubstr("ticks of timer.us(100)"));
  }
}

TEST(Errors, ShowTheLineAndRunErrorProbesInPlaceOfEnd) {
  const Outcome outcome =
      run("global zero = 0\nprobe timer.ms(1) { print(1); print(1 / zero) }" + kLast);
  EXPECT_THAT(outcome, AllOf(FailsWith("error: division by"), FailsWith("<input>:2:"),
                             FailsWith("note: in probe timer.ms(1)")));
  EXPECT_EQ(outcome.out, "1error");
  EXPECT_EQ(run(R"(probe begin { exit() } probe end { error("late") })" + kLast).out, "error");
}

TEST(Errors, UpToMaxerrorsAreSurvivedButStillFail) {
  const std::string script = R"(probe timer.ms(1) { print("."); error("bad") })" + kLast;
  const Outcome over = run(script, {"-DMAXERRORS=2"});
  EXPECT_THAT(over, FailsWith("3 handler errors"));
  EXPECT_EQ(over.out, "...error");
  const Outcome within = run(script, {"-DMAXERRORS=2", "-T", "0.002"});
  EXPECT_THAT(within, FailsWith("error: bad"));
  EXPECT_EQ(within.out, "..end");
}

TEST(Errors, SuppressedAreOnlyCounted) {
  const Outcome outcome = run(R"(probe timer.ms(1) { error("bad") })" + kLast,
                              {"--suppress-handler-errors", "-T", "0.005"});
  EXPECT_THAT(outcome, Prints("end"));
  EXPECT_EQ(outcome.err, "warning: suppressed 5 handler errors\n");
}

TEST(Ending, ASignalRunsTheEndProbesAndIsNoError) {
  for (const int number : {SIGINT, SIGTERM}) {
    Job job(boardtap_words({"run", "-e", kWaiting}));
    job.wait_for_out("\n");
    job.signal(number);
    const Outcome outcome = job.finish();
    EXPECT_THAT(outcome, Prints(testing::EndsWith("\nend")));
    EXPECT_NE(::kill(std::stoi(outcome.out), 0), 0);
  }
}

TEST(Ending, ASecondInterruptGivesUp) {
  // The command freezes the agent, its parent, and thaws it once boardtap has given up.
  const Scratch scratch;
  const std::string command =
      "sleep 0.2; kill -STOP $PPID; : >frozen; until [ -e thaw ]; do sleep 0.1; done; "
      "kill -CONT $PPID";
  Job job(boardtap_words({"run", "-e", kLast, "-c", command}), {.folder = scratch.path()});
  while (!std::filesystem::exists(scratch.path() + "/frozen")) std::this_thread::sleep_for(20ms);
  for (int press = 0; press < 3; ++press) {
    job.signal(SIGINT);
    std::this_thread::sleep_for(400ms);
  }
  scratch.write("thaw", "");
  const Outcome outcome = job.finish();
  EXPECT_EQ(outcome.status, 130);
  EXPECT_THAT(outcome.err, HasSubstr("gave up waiting"));
}

TEST(Ending, AnInterruptWhileConnectingLeavesNothing) {
  const Scratch scratch;
  const std::string pid = scratch.path() + "/pid";
  Job job(boardtap_words({"run", "-e", kLast, "-o", "out", "-t",
                          "exec:echo $$ >new; mv new pid; exec sleep 600"}),
          {.folder = scratch.path()});
  while (!std::filesystem::exists(pid)) std::this_thread::sleep_for(20ms);
  job.signal(SIGINT);
  const Outcome outcome = job.finish();
  EXPECT_EQ(outcome.status, 130);
  EXPECT_EQ(outcome.out + outcome.err, "");
  EXPECT_NE(::kill(std::stoi(file_text(pid)), 0), 0);
  EXPECT_FALSE(std::filesystem::exists(scratch.path() + "/out"));
}

TEST(Ending, AClosedPipeEndsTheRunInOrder) {
  Job job(in_shell("\"$@\" | head -c 3", kFlood + R"( probe end { warn("ended") })"));
  const Outcome outcome = job.finish();
  EXPECT_EQ(outcome.status, 141);
  EXPECT_THAT(outcome.err, AllOf(HasSubstr("warning: ended"), Not(HasSubstr("error"))));
}

TEST(Ending, AFullDiskEndsTheRunInOrder) {
  EXPECT_THAT(run(kFlood + R"( probe end { warn("ended") })", {"-o", "/dev/full"}),
              AllOf(FailsWith("cannot write /dev/full: No space"), FailsWith("warning: ended")));
}

TEST(Ending, ASlowReaderMissesNothing) {
  Job job(in_shell("\"$@\" -DMAXACTION=1000000 | { sleep 0.5; wc -c; }",
                   R"(probe oneshot { for (i = 0; i < 100000; i++) printf("%99d\n", i) })"));
  EXPECT_THAT(job.finish(), Prints("10000000\n"));
}

TEST(Ending, ASignalToTheAgentClearsUpAndFails) {
  const Scratch scratch;
  const Scratch temporary;
  const Words words = {"--push", scratch.write("file", ""), "-c", "kill $PPID; sleep 600"};
  const Outcome outcome =
      run_script("local", kLast, words, {.environment = {"TMPDIR=" + temporary.path()}});
  EXPECT_THAT(outcome, FailsWith("the agent was ended by signal 15"));
  EXPECT_TRUE(std::filesystem::is_empty(temporary.path()));
}

TEST(Ending, AKilledAgentKeepsTheOutputSoFar) {
  Job job(in_shell("\"$@\" | { read -r agent; echo seen; kill -9 $agent; cat; }", kWaiting));
  const Outcome outcome = job.finish();
  EXPECT_THAT(outcome, FailsWith("the agent on local died of signal 9 (Killed)"));
  EXPECT_EQ(outcome.out, "seen\n");
}

}  // namespace
}  // namespace boardtap::test
