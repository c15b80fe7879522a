// CPUs that go off line and come back, or come on line only after the run has begun.
#include "recording/reader.h"
#include "support/board.h"

namespace boardtap::test {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::Not;

const std::string kOff = "echo 0 >/sys/devices/system/cpu/cpu1/online; ";
const std::string kOn = "echo 1 >/sys/devices/system/cpu/cpu1/online; ";

// What happens while the agent is stopped is sure to come before it has opened anything again.
std::string unseen(const std::string& commands) {
  return "kill -STOP $PPID; " + commands + "; kill -CONT $PPID; ";
}

std::string calls_on(int cpu, int count) {
  return "taskset " + std::to_string(1 << cpu) + " sh -c 'i=0; while [ $((i += 1)) -le " +
         std::to_string(count) + " ]; do kill -0 1; done'";
}

class Hotplug : public BoardTest {
 protected:
  ~Hotplug() override { shell(kOn); }
};
ON_EACH_BOARD(Hotplug);

TEST_P(Hotplug, EveryHitArrivesInOrderInEachPlacement) {
  const std::string script = R"(global all
      probe syscall.kill { if ($pid == 1) { all++; print(cpu()) } }
      probe end { println(" ", all) })";
  const std::string command = unseen(kOn + calls_on(1, 2) + ";" + calls_on(0, 1)) + calls_on(1, 1) +
                              ";" + unseen(kOff + kOn + calls_on(1, 3)) + calls_on(0, 1) + ";" +
                              calls_on(1, 1);
  for (const char* engine : {"kernel", "split", "capture"}) {
    shell(kOff);
    const Outcome outcome = run(script, {"--engine", engine, "-c", command});
    EXPECT_THAT(outcome, Prints("110111101 9\n")) << engine;
    EXPECT_THAT(outcome.err, Not(HasSubstr("warning"))) << engine;
  }
}

TEST_P(Hotplug, AProfileNamesWhatStartedOnACpuThatCameBack) {
  const Scratch files;
  const std::string path = files.path() + "/p.btr";
  const std::string command =
      "mkfifo go; " +
      unseen(kOff + kOn + "{ taskset 2 sh -c 'exec ./hotspots 150 3>go' & }" + "; : <go") + "wait";
  const Outcome outcome = run_boardtap({"profile", "-t", target(), "-o", path, "--push",
                                        program(board(), "hotspots"), "-c", command});
  EXPECT_THAT(run_boardtap({"report", path}), Prints(HasSubstr("heavy")));
  EXPECT_THAT(outcome.err, AllOf(HasSubstr("a CPU came on line once"), HasSubstr("its samples")));
  EXPECT_THAT(recording::Reader(path).problems(), testing::Contains(HasSubstr("came on line")));
}

class HotplugAnywhere : public Hotplug {};
ON_ONE_BOARD(HotplugAnywhere, "armv7");

TEST_P(HotplugAnywhere, HitsThatFindNoBufferAndNoRoomAreCounted) {
  const Outcome outcome = run(
      R"(probe syscall.kill { if ($pid == 1) print("x") })",
      {"--without", "map-arguments", "-c", unseen(kOff + kOn + calls_on(1, 7)) + calls_on(0, 2)});
  EXPECT_THAT(outcome, FailsWith("lost 7 hits on a CPU that had just come on line"));
  EXPECT_THAT(outcome.err, Not(HasSubstr("faster")));
  EXPECT_EQ(outcome.out, "xx");
}

TEST_P(HotplugAnywhere, TimerProfileReachesACpuThatWasOffAtTheStart) {
  for (const char* engine : {"kernel", "capture"}) {
    shell(kOff);
    EXPECT_THAT(run("probe timer.profile { if (cpu() == 1) { println(1); exit() } }",
                    {"--engine", engine, "-T", "60", "-c", kOn + "sleep 60"}),
                Prints("1\n"))
        << engine;
  }
}

TEST_P(HotplugAnywhere, ARecordingHasTheEventsOfACpuThatWasOffAtTheStart) {
  const Scratch files;
  const std::string path = files.path() + "/r.btr";
  shell(kOff);
  ASSERT_THAT(
      run_boardtap({"record", "-t", target(), "-o", path, "-e", "sys_enter_kill if pid == 1", "-c",
                    kOn + calls_on(1, 3) + ";" + kOff + kOn + calls_on(1, 2)}),
      Prints(""));
  const recording::Reader reader(path);
  int events = 0;
  for (recording::Items items = reader.items(); const recording::Item* item = items.next();) {
    const auto* event = std::get_if<recording::Event>(item);
    events += event != nullptr && event->cpu == 1 ? 1 : 0;
  }
  EXPECT_EQ(events, 5);
}

}  // namespace
}  // namespace boardtap::test
