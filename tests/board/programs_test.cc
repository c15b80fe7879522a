// Probes in programs, for each kind of code, placement and choice of processes.
#include <filesystem>

#include "support/board.h"

namespace boardtap::test {
namespace {

using testing::HasSubstr;
using testing::MatchesRegex;

// Two of the script cases in one run, with `between` and what it prints between them.
void check_cases(const std::string& board, const std::string& workload, Words options = {},
                 const std::string& between = "", const std::string& printed = "") {
  const auto both = [](const std::string& ending, const std::string& middle) {
    return file_text(source_path("tests/scripts/user/arguments" + ending)) + middle +
           file_text(source_path("tests/scripts/user/recursion" + ending));
  };
  options.insert(options.end(), {"--push", workload, "-c", "./workload calls"});
  const Outcome outcome = run_script("qemu:" + board, both(".stp", between), options);
  EXPECT_THAT(outcome, Prints(both(".expected", printed)));
  EXPECT_THAT(outcome.err, testing::Not(HasSubstr("has not mapped")));
}

class Workloads : public BoardTest {};
INSTANTIATE_TEST_SUITE_P(, Workloads, testing::Values("armv7", "arm64", "vendor"),
                         [](const auto& each) { return each.param; });

// The script cases have each board's own code, in the placement that is chosen for it.
TEST_P(Workloads, AreProbedInTheOtherCodeOfTheBoard) {
  check_cases(board(), program("armv7", board() == "armv7" ? "arm/workload" : "workload"));
}

class InPrograms : public BoardTest {
 protected:
  static Words probed(const std::string& arguments, Words more = {}) {
    for (const std::string& word : command("probed", arguments)) more.push_back(word);
    more.insert(more.end(), {"--push", program(board(), "libparts.so")});
    return more;
  }
};
ON_EACH_BOARD(InPrograms);

class Uprobes : public InPrograms {};
ON_ONE_BOARD(Uprobes, "arm64");

TEST_P(Uprobes, TellAZeroFromAFailedReadWithoutBpf) {
  check_cases(board(), program(board(), "workload"), {"--engine", "capture"}, R"(
      probe process.function("describe") {
        printf("%d %d\n", $shape->next->corner[0]->x, $shape->next->next)
        try { println($shape->next->next->kind) } catch { println("no number") }
        try { println(user_string($shape->next->next)) } catch { println("no string") }
        try { println(user_int_error($shape + 0x70000000)) } catch { println("not mapped") }
        try { println(user_string_n($shape + 0x70000000, 4)) } catch { println("not mapped") }
      }
      )",
              "0 0\nno number\nno string\nnot mapped\nnot mapped\n");
}

TEST_P(InPrograms, AStaticFileHasItsVariablesAndMarkers) {
  EXPECT_THAT(run(R"(
      probe process.function("area").return { println($return, " ", @var("hidden"), " ", $rounds) }
      probe process.function("part_twice") { println(usymname(uaddr()) =~ "^(quick|plain)_twice$") }
      probe process.mark("step__done") { println($arg1, " ", $arg2, " ", user_string($arg3)) })",
                  command("probed-fixed", "calls")),
              Prints("23 -8 42\n1\n-3 8589934592 marked\n"));
}

TEST_P(InPrograms, AddressesAreNamedAndChildrenFollowed) {
  EXPECT_THAT(run(R"(
      probe process("./probed").begin, process("./probed").end { println(pn(), pid() == target()) }
      probe process("./probed").function("leaf") {
        println($n, " ", usymname(uaddr()), " ", usymline(uaddr()), " ", umodname(uaddr()) =~ "/probed$")
      }
      probe process("./probed").function("leaf").return {
        if ($n == 3) println(usymname(uaddr()), " ", @var("rounds"), " ", usymname(8))
      }
      probe process("/bin/sh").begin { println("not this program") })",
                  probed("family")),
              Prints(R"(process("./probed").begin1
process("./probed").begin0
1 leaf 64 1
process("./probed").end0
process("./probed").begin0
2 leaf 64 1
process("./probed").end0
3 leaf 64 1
main 40 0x8
process("./probed").end1
)"));
}

// Two processes of a stripped program, which call leaf(1) and leaf(2) for ever.
TEST_P(Uprobes, RunningProcessesAreChosenAndLeftAsTheyWere) {
  const Scratch host;
  ASSERT_THAT(
      Job({"aarch64-linux-gnu-strip", program(board(), "probed"), "-o", host.path() + "/probed"})
          .finish(),
      Prints(""));
  const std::string serve = R"(mkdir -p /tmp/served && cp probed libparts.so /tmp/served &&
      for n in 1 2; do setsid /tmp/served/probed serve $n >/dev/null 2>&1 & echo $!; done
      while [ $(grep -l libparts /proc/[0-9]*/maps 2>/dev/null | wc -l) != 2 ]; do sleep 0.1; done)";
  const Outcome started = run("probe begin {}", {"--push", host.path() + "/probed", "--push",
                                                 program(board(), "libparts.so"), "-c", serve});
  ASSERT_THAT(started, Prints(MatchesRegex("[0-9]+\n[0-9]+\n")));
  const std::string first = started.out.substr(0, started.out.find('\n'));

  // The values that ten hits give, or with `least` as soon as there are so many.
  const auto seen = [&](const std::string& point, const std::string& value, int least, Words more) {
    more.insert(more.begin(),
                {"run", "-t", target(), "-e",
                 "global seen, hits; probe " + point + " { seen[" + value + "] = 1; n = 0; " +
                     "foreach (v in seen) n++; if (++hits >= 10 && n >= " + std::to_string(least) +
                     ") exit() } probe end { foreach (v+ in seen) print(v) }"});
    return run_boardtap(more,
                        {.environment = {"XDG_CACHE_HOME=" + host.path(), "DEBUGINFOD_URLS="}});
  };
  const Words sysroot = {"--sysroot",
                         std::filesystem::path(program(board(), "probed")).parent_path()};
  const std::string leaf = R"(.function("leaf"))";
  EXPECT_THAT(seen(R"(process("/tmp/served/probed"))" + leaf, "$n", 2, sysroot), Prints("12"));
  EXPECT_THAT(seen("process(" + first + ")" + leaf, "$n", 1, sysroot), Prints("1"));
  EXPECT_THAT(seen(R"(process.library("libparts").function("part_twice").return)", "returnval()", 1,
                   {"-x", first}),
              Prints("6"));
  EXPECT_THAT(Job({"ls", host.path() + "/boardtap/symbols"}).finish(), Prints(HasSubstr(".elf")));
  EXPECT_THAT(shell("killall probed && rm -r /tmp/served && cat /sys/kernel/tracing/uprobe_events"),
              Prints(""));
}

}  // namespace
}  // namespace boardtap::test
