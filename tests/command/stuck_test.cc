// An agent that stops answering, and some that only seem to. The jobs of a test wait side by side.
#include <csignal>
#include <thread>

#include "base/file.h"
#include "support/command.h"
#include "support/paths.h"

namespace boardtap::test {
namespace {

using namespace std::chrono_literals;
using testing::AllOf;

// Tells the test the agent's pid, once the run is live.
const std::string kScript = R"(global told
    probe timer.ms(50) { if (!told++) println(pid()) } probe end { print("end") })";
const std::string kNoLimit = "-DMAXACTION=400000000";

// An orphan may be left a zombie.
bool ends(int pid) {
  for (int looks = 0; looks < 3000; looks++, std::this_thread::sleep_for(10ms)) {
    const Result<std::string> state = read_file("/proc/" + std::to_string(pid) + "/stat", 256);
    if (!state || state->find(") Z ") != std::string::npos) return true;
  }
  return false;
}

int agent_of(Job& job) {
  job.wait_for_out("\n");
  return std::stoi(job.out());
}

TEST(Stuck, AStoppedAgentEndsTheRunButAnIdleOneOrAPagerDoesNot) {
  const Scratch scratch;
  const Setting setting{.environment = {"BOARDTAP_LINK_TIMEOUT=5", "TMPDIR=" + scratch.path()},
                        .folder = scratch.path()};
  ASSERT_THAT(run_boardtap({"build", "-e", kScript}, setting), Prints("tracer\n"));
  const std::string flood = R"(probe oneshot { for (i = 0; i < 9000; i++) printf("%99d\n", i) })";
  Job paged({"sh", "-c", R"("$0" run -DMAXACTION=9000 -e "$1" | { sleep 12; wc -c; })",
             build_path("boardtap"), flood},
            setting);
  Job idle(boardtap_words({"run", "-T", "12", "-e", "probe end { print(1) }"}), setting);
  Job idle_alone({"./tracer", "-T", "12"}, setting);

  Job timed(boardtap_words({"run", "-T", "600", "-e", kScript}), setting);
  Job terminated(boardtap_words({"run", "-e", kScript}), setting);
  Job remote(boardtap_words({"run", "-t", "exec:sh", "-e", kScript}), setting);
  Job alone({"./tracer"}, setting);
  const auto stuck = {&timed, &terminated, &remote, &alone};
  for (Job* job : stuck) ::kill(agent_of(*job), SIGSTOP);
  terminated.signal(SIGTERM);
  alone.signal(SIGINT);

  for (Job* job : stuck) {
    const Outcome outcome = job->finish();
    EXPECT_THAT(outcome, AllOf(FailsWith("stopped answering while tracing"),
                               FailsWith("nothing came for 10 s")));
    EXPECT_THAT(outcome.out, testing::MatchesRegex("[0-9]+\n"));
    EXPECT_TRUE(ends(std::stoi(outcome.out)));
    EXPECT_EQ(outcome.err.find("until a second Ctrl-C") != std::string::npos, job == &terminated);
  }
  const Outcome whole = paged.finish();
  EXPECT_EQ(whole.out + whole.err, "900000\n");
  EXPECT_THAT(idle.finish(), Prints("1"));
  EXPECT_THAT(idle_alone.finish(), Prints(testing::EndsWith("end")));
}

TEST(Stuck, AHandlerThatRunsOnAfterTheTimeLimitIsCutShort) {
  const Outcome outcome = run_script(
      "local", "probe timer.ms(1) { print(1); while (1) try { s = ctime(1) } catch {} print(s) }",
      {kNoLimit, "-T", "0.1", "--suppress-handler-errors"});
  EXPECT_THAT(outcome, AllOf(FailsWith("was cut short"), FailsWith("in probe timer.ms(1)")));
  EXPECT_EQ(outcome.out, "1");
}

TEST(Stuck, ALongEndHandlerServesTheLinkAndEndsWithIt) {
  Job job(boardtap_words(
      {"run", kNoLimit, "-e",
       "probe begin { exit() } probe end { println(pid()); while (1) s = ctime(1); print(s) }"}));
  const int agent = agent_of(job);
  job.signal(SIGKILL);
  EXPECT_TRUE(ends(agent));
}

}  // namespace
}  // namespace boardtap::test
