// Each way to record, with each kind of probe that a script can print from.
#include "recording/reader.h"
#include "support/board.h"

namespace boardtap::test {
namespace {

using testing::HasSubstr;

// Every kind prints a line of its own once, so that one run tries a way with them all.
const std::string kScript = R"(global ticks
    probe begin { println("begin") }
    probe kernel.function("vfs_read") { if ($count == 77) println("kprobe ", symname(stack(0))) }
    probe kernel.function("vfs_read").return { if (@entry($count) == 77) println("return") }
    probe syscall.kill { if ($pid == 1) { println("call"); save_recording() } }
    probe process("./workload").function("widen") { println("user ", usymname(uaddr())) }
    probe process("./workload").function("describe") { print_ubacktrace_brief() }
    probe procfs("file").read { println("procfs") }
    probe timer.ms(10) { if (!ticks++) println("timer") }
    probe end { println("end") })";
const std::string kCommand = "./workload io; ./workload calls; kill -0 1; cat file";

std::string text_in(const std::string& path) {
  const recording::Reader reader(path);
  std::string all;
  for (recording::Items items = reader.items(); const recording::Item* item = items.next();) {
    if (const auto* text = std::get_if<recording::Text>(item)) all += text->text;
  }
  return all;
}

class Pairs : public BoardTest {
 protected:
  static void expect_all_lines(const Words& way) {
    const Scratch files;
    const std::string path = files.path() + "/r.btr";
    Words words = {"record", "-t", target(), "-o", path, "-E", kScript, "-c", kCommand};
    words.insert(words.end(), {"--push", program(board(), "workload"), "-e", "sched_process_exec"});
    words.insert(words.end(), way.begin(), way.end());
    const Outcome outcome = run_boardtap(words);
    ASSERT_EQ(outcome.status, 0) << outcome;
    for (const char* line : {"begin\n", "kprobe vfs_read\nreturn\n", "user widen\n", "describe+",
                             "main+", "call\n", "procfs\n", "timer\n", "end\n"}) {
      EXPECT_THAT(outcome.out, HasSubstr(line));
    }
    EXPECT_EQ(text_in(path), outcome.out);
  }
};
ON_EACH_BOARD(Pairs);

TEST_P(Pairs, FollowedWithSamples) { expect_all_lines({"-F", "--samples", "-g"}); }
TEST_P(Pairs, InFlightWithMarkers) { expect_all_lines({"--flight", "--markers"}); }

}  // namespace
}  // namespace boardtap::test
