// The time of day, when the board's clock is set during a run.
#include <ctime>

#include "support/board.h"

namespace boardtap::test {
namespace {

using testing::ContainsRegex;

// The agent has seen a step by the time that it answers a later read of this file.
const std::string kTick = R"(probe procfs("tick").read { $value = "" })";

std::string set_clock(const std::string& seconds) {
  return "date -s @" + seconds + " >/dev/null; cat tick; ";
}

class WallClock : public BoardTest {
 protected:
  WallClock() { shell("date -s @1000000"); }
  ~WallClock() override { shell("date -s @" + std::to_string(std::time(nullptr))); }
};
ON_EACH_BOARD(WallClock);

TEST_P(WallClock, FollowsStepsInEachPlacement) {
  const std::string script = kTick + R"(
      probe syscall.kill { if ($pid == 1) println(gettimeofday_s() / 1000000) }
      probe end { println(gettimeofday_ns() / 1000000000000000) })";
  const std::string command = "kill -0 1; " + set_clock("1700000000") + "kill -0 1; " +
                              set_clock("5000000") + "kill -0 1; " + set_clock("1000000");
  for (const char* engine : {"kernel", "split", "capture"}) {
    EXPECT_THAT(run(script, {"--engine", engine, "-c", command}), Prints("1\n1700\n5\n1\n"))
        << engine;
  }
}

TEST_P(WallClock, ARecordingKeepsTheStep) {
  const Scratch files;
  const std::string path = files.path() + "/r.btr";
  ASSERT_THAT(run_boardtap({"record", "-t", target(), "-o", path, "-e", "sched_process_exec", "-E",
                            kTick, "-c", set_clock("1700000000")}),
              Prints(""));
  EXPECT_THAT(run_boardtap({"report", path, "-s", "info"}),
              Prints(ContainsRegex("1970-01-12T.*clock was set.*2023-11-14T22:1")));
}

}  // namespace
}  // namespace boardtap::test
