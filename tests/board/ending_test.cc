// Each way that a run with kernel probes can end, and that none leaves anything on the board.
#include <csignal>
#include <sstream>

#include "support/board.h"

namespace boardtap::test {
namespace {

using testing::AllOf;
using testing::EndsWith;
using testing::HasSubstr;

// The first line of output names the agent and the command. `cat` reads for as long as it runs.
const std::string kScript = R"(
  global reads
  probe begin { printf("%d %d\n", pid(), target()) }
  probe kernel.function("vfs_read") { if (pid() == target()) reads <<< 1 }
  probe end { print(@count(reads) > 0 ? "end" : "no reads") }
  probe error { print("error") }
)";
const std::string kAtNextRead = R"(probe kernel.function("vfs_read") { if (pid() == target()) )";
const std::string kEndless = "cat /dev/zero >/dev/null";

class Ending : public BoardTest {
 protected:
  static Words words(const std::string& more_script, const std::string& command,
                     const Words& more = {}) {
    Words all = boardtap_words({"run", "-v", "-t", target(), "-e", kScript + more_script, "--push",
                                program(board(), "workload"), "-c", command});
    all.insert(all.end(), more.begin(), more.end());
    return all;
  }

  // An agent that has lost its link clears up in its own time, so this waits for it to go.
  static std::string leftovers(const std::string& output) {
    std::string agent;
    std::string command;
    std::istringstream(output) >> agent >> command;
    if (command.empty()) return "the run did not begin";
    return shell("agent=" + agent + " command=" + command + R"(
      for second in $(seq 60); do [ -d /proc/$agent ] || break; sleep 1; done
      ls -d /proc/$agent /proc/$command /tmp/*/boardtap-run-$agent-* 2>/dev/null
      grep "bt${agent}_" /sys/kernel/tracing/kprobe_events)")
        .out;
  }

  static Outcome finish(Job& job) {
    Outcome outcome = job.finish();
    EXPECT_EQ(leftovers(outcome.out), "");
    return outcome;
  }

  static Outcome finish(const Words& words) {
    Job job(words);
    return finish(job);
  }
};
ON_EACH_BOARD(Ending);

class EndingAnywhere : public Ending {};
ON_ONE_BOARD(EndingAnywhere, "armv7");

TEST_P(EndingAnywhere, WithTheCommand) {
  EXPECT_THAT(finish(words("", "./workload io")), Prints(EndsWith("\nend")));
}

TEST_P(EndingAnywhere, AtTheTimeLimit) {
  EXPECT_THAT(finish(words("probe timer.ms(500) { print(1) }", kEndless, {"-T", "2"})),
              Prints(EndsWith("\n1111end")));
}

TEST_P(Ending, ByExitInAKernelHandler) {
  EXPECT_THAT(finish(words(kAtNextRead + "exit() }", kEndless)), Prints(EndsWith("\nend")));
}

TEST_P(EndingAnywhere, ByExitInBegin) {
  EXPECT_THAT(finish(words("probe begin { exit() }", kEndless)), Prints(EndsWith("\nno reads")));
}

TEST_P(Ending, ByAnError) {
  const Outcome outcome = finish(words(kAtNextRead + "print(1 / uid()) }", kEndless));
  EXPECT_THAT(outcome, AllOf(FailsWith("error: division by"), FailsWith("print(1 / uid())")));
  EXPECT_THAT(outcome.out, EndsWith("\nerror"));
}

TEST_P(Ending, ByCtrlCWithPendingOutput) {
  // The command says when it has made its last event, which may then be anywhere on its way.
  Job job(words(R"(probe kernel.function("ksys_sync") { if (execname() == "sync") print("s") })",
                "read line </proc/version; sync; echo synced >&2; sleep 600"));
  job.wait_for_err("synced");
  job.signal(SIGINT);
  EXPECT_THAT(finish(job), Prints(EndsWith("\nsend")));
}

TEST_P(EndingAnywhere, ByAClosedPipe) {
  Words line = {"bash", "-o", "pipefail", "-c", "\"$@\" | head -n 1", "bash"};
  for (const std::string& word : words("probe timer.ms(50) { println(1) }", kEndless)) {
    line.push_back(word);
  }
  EXPECT_EQ(finish(line).status, 141);
}

TEST_P(EndingAnywhere, ByAHangUpOnTheBoard) {
  Job job(words("", kEndless));
  job.wait_for_err("live");
  job.wait_for_out("\n");
  shell("kill -HUP " + job.out().substr(0, job.out().find(' ')));
  EXPECT_THAT(finish(job), FailsWith("the agent was ended by signal 1"));
}

TEST_P(EndingAnywhere, ByACrashWhosePlaceIsNamed) {
  const Outcome outcome = run("probe end {}", {"-c", "kill -SEGV $PPID; sleep 600"});
  EXPECT_THAT(outcome, FailsWith("died of signal 11 (Segmentation fault)"));
  EXPECT_THAT(outcome.err, testing::ContainsRegex("its pc was 0x[0-9a-f]+ in [^\n]+\\+0x"));
  EXPECT_THAT(outcome.err, testing::Not(HasSubstr("link to")));
  EXPECT_THAT(run("probe end {}", {"-c", "true"}), Prints(""));
}

TEST_P(EndingAnywhere, ByTheLinkDying) {
  // The agent's parent is a shell, whose own is the ssh server's process for this connection.
  Job job(words("", kEndless));
  job.wait_for_out("\n");
  const std::string agent = job.out().substr(0, job.out().find(' '));
  shell("up() { cut -d' ' -f4 /proc/$1/stat; }; kill -KILL $(up $(up " + agent + "))");
  EXPECT_THAT(finish(job), FailsWith("lost the link to " + target()));
}

TEST_P(EndingAnywhere, ByBoardtapBeingKilled) {
  Job job(words("", kEndless));
  job.wait_for_out("\n");
  EXPECT_THAT(shell("cat /sys/kernel/tracing/kprobe_events").out,
              HasSubstr("bt" + job.out().substr(0, job.out().find(' ')) + "_"));
  job.signal(SIGKILL);
  EXPECT_EQ(finish(job).status, 128 + SIGKILL);
}

TEST_P(EndingAnywhere, WhatAKilledAgentLeavesGoesWithTheNextRun) {
  Job job(words("", kEndless));
  job.wait_for_out("\n");
  shell("kill -KILL " + job.out().substr(0, job.out().find(' ')));
  const Outcome killed = job.finish();
  EXPECT_THAT(killed, FailsWith("the agent on " + target() + " died of signal 9"));
  EXPECT_THAT(Job(words("probe begin { exit() }", kEndless)).finish(), Prints(EndsWith("reads")));
  EXPECT_EQ(leftovers(killed.out), "");
}

}  // namespace
}  // namespace boardtap::test
