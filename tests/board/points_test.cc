// Tracepoints, system calls and modules: their listings, their errors and their other routes.
#include "base/parse.h"
#include "support/board.h"

namespace boardtap::test {
namespace {

using testing::HasSubstr;
using testing::MatchesRegex;

class Points : public BoardTest {
 protected:
  static Outcome list(const std::string& point, Words more = {}) {
    more.insert(more.begin(), {"list", "-t", target(), "-L", point});
    return run_boardtap(more);
  }
  const Words no_types{"--without", "debug-files,btf"};
};
ON_EACH_BOARD(Points);

TEST_P(Points, TracepointsHaveArgumentsWithNoRawTracepoints) {
  Words options = workload("family");
  options.insert(options.end(), {"--without", "raw-tracepoints",
                                 source_path("tests/scripts/kernel/points/tracepoints.stp")});
  options.insert(options.begin(), {"run", "-t", target()});
  EXPECT_THAT(run_boardtap(options),
              Prints(file_text(source_path("tests/scripts/kernel/points/tracepoints.expected"))));
}

TEST_P(Points, TracepointsListArgumentsOrFields) {
  const std::string point = R"(kernel.trace("sched:sched_process_exit"))";
  EXPECT_THAT(list(point), Prints(point + " $p:struct task_struct*\n"));
  EXPECT_THAT(list(point, no_types), Prints(point + " $comm:char[16] $pid:pid_t $prio:int\n"));
}

class PointErrors : public Points {};
ON_ONE_BOARD(PointErrors, "armv7");

TEST_P(PointErrors, NameTheCause) {
  const std::string at_exit = R"(probe kernel.trace("sched_process_exit"))";
  const std::vector<std::pair<std::string, std::string>> cases{
      {at_exit + "{ println($p->pid) }", "needs the kernel's vmlinux"},
      {at_exit + "{ println($comm) }", "read it with kernel_string($comm)"},
      {R"(probe kernel.trace("sys_enter") { println($args[6]) })", "$args[0] to $args[5]"},
      {R"(probe kprobe.function("vfs_reed") { exit() })", "did you mean 'vfs_read'"},
      {R"(probe kprobe.function("vfs_read") { println($count) })", "has no $variables"},
      {R"(probe module("absent").function("*") { exit() })", "'absent' is not loaded"},
      {"probe syscall.newfstatat { exit() }", "32-bit ARM has no system call 'newfstatat'"},
      {"probe timer.profile.freq.hz(0) { exit() }", "takes 1 to 10000"}};
  for (const auto& [script, error] : cases) EXPECT_THAT(run(script, no_types), FailsWith(error));
}

class Aliases : public Points {};
ON_ONE_BOARD(Aliases, "armv7");

TEST_P(Aliases, EveryVariableCompiles) {
  const Outcome listed = list(
      "{vfs,kprocess,process,signal,scheduler,ioblock*,vm,irq_handler,softirq,workqueue,netdev,"
      "socket,tcp,udp}.**");
  const Words lines = split(listed.out, '\n');
  EXPECT_GT(lines.size(), 130) << listed;
  std::string script;
  for (const std::string& line : lines) {
    if (line.empty()) continue;
    const Words words = split(line.substr(0, line.find(" $")), ' ');
    script += "probe " + words[0] + " {";
    for (size_t i = 1; i < words.size(); ++i) {
      const std::string name = words[i].substr(0, words[i].find(':'));
      if (name != "phys_segments") script += " print(" + name + ")";  // Linux 5.3 dropped it.
    }
    script += " }\n";
  }
  EXPECT_THAT(run(script, {"-p4", "-w"}), Prints(""));
}

class MixedWords : public BoardTest {};
ON_ONE_BOARD(MixedWords, "arm64");

TEST_P(MixedWords, SystemCallsOf32BitProgramsAreCounted) {
  EXPECT_THAT(run("global n; probe syscall.getppid { if (pid() == target()) n++ }"
                  "probe end { println(n) }",
                  {"--push", program("armv7", "workload"), "-c", "./workload threads 25"}),
              Prints("100\n"));
}

}  // namespace
}  // namespace boardtap::test
