// Probes in Thumb and ARM code, which must never change what a program does.
#include <gtest/gtest.h>

#include <csignal>
#include <string>

#include "support/board.h"

namespace boardtap::test {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::Not;

class Stubs : public BoardTest {
 protected:
  static Words with(const std::string& name, const std::string& steps, const Words& more = {}) {
    Words words{"--push", program("arm32", name), "-c", "./" + name + " " + steps};
    words.insert(words.end(), more.begin(), more.end());
    return words;
  }

  // Counts the calls and returns of every function that is there to be probed.
  static std::string counting(const std::string& name) {
    const std::string point =
        "process(\"./" + name + "\").{function(\"[tap]_*\"), function(\"*_double\")}";
    return "global calls, returns; probe " + point + ".call { calls[ppfunc()]++ } probe " + point +
           ".return { returns[ppfunc()]++ }" + R"(probe end {
             foreach (f+ in calls) if (calls[f] != 4 || returns[f] != 4)
               printf("%s %d %d\n", f, calls[f], returns[f]); else fours++
             println(fours) })";
  }

  static constexpr const char* kCounts =
      "ok\narm_double 14 14\np_catch 1 1\np_deep 1001 1001\np_errno 1 1\np_exit_thread 1 0\n"
      "p_floats 1 1\np_fork 1 2\np_jump 1 0\np_signal 1 1\np_stack 1 1\np_tail_throw 1 0\n"
      "p_throw 3 0\np_yield 1 1\nthumb_double 16 16\n19\n";

  // Leaves /dev/harmless waiting for SIGUSR2 after the steps `before`, and gives its pid.
  static std::string start(const std::string& before, const std::string& after) {
    const std::string file = file_text(program("arm32", "harmless"));
    const Outcome started = on_board(
        board(),
        "cd /dev; cat >harmless; chmod +x harmless; rm -f harmless.out; ./harmless " + before +
            " await " + after +
            " >harmless.out 2>&1 </dev/null & until [ -s harmless.out ]; do usleep 10000; done;"
            "echo -n $!",
        {.input = file});
    return started.out;
  }

  static Outcome finish(const std::string& pid) {
    return shell("kill -USR2 " + pid + "; while kill -0 " + pid +
                 "; do usleep 10000; done 2>/dev/null; tail -n +2 /dev/harmless.out;"
                 "rm /dev/harmless /dev/harmless.out");
  }
};
ON_EACH_BOARD(Stubs);

TEST_P(Stubs, CountEveryCallAndChangeNoResult) {
  EXPECT_THAT(run(counting("harmless"), with("harmless", "all")), Prints(kCounts));
}

TEST_P(Stubs, SeeALibraryFromItsConstructorOnInAChildOfTheCommand) {
  const Outcome outcome =
      run(R"(
      probe process("./libplugin.so").function("plugin_add").return {
        printf("%d %d\n", @entry($number), $return) })",
          {"--push", program("arm32", "harmless"), "--push", program("arm32", "libplugin.so"), "-c",
           "sh -c 'p=./libplugin.so; ./harmless load $p load $p use $p >/dev/null; exit $?'"});
  EXPECT_THAT(outcome, Prints("40 40\n2 42\n40 40\n2 42\n40 40\n2 42\n"));
  EXPECT_THAT(outcome.err, Not(HasSubstr("may have been missed")));
}

TEST_P(Stubs, PairTailCallsWithTheirEntriesAndCountTheReturnOfAChild) {
  const Outcome outcome = run(R"(global seen
      probe process.function("p_bounce").return { seen = seen * 10 + $n + 1 }
      probe process.function("p_fork").return { if (@entry(tid()) != tid()) seen = 0 }
      probe end { println(seen) })",
                              with("harmless", "rebound fork"));
  EXPECT_THAT(outcome, Prints("ok\n1234\n"));
  EXPECT_THAT(outcome.err, HasSubstr("skipped 1 returns that had no values from their entry"));
}

class StubsOn32Bits : public Stubs {};
ON_ONE_BOARD(StubsOn32Bits, "armv7");

TEST_P(StubsOn32Bits, WorkInAStaticArmProgramAsSplitHandlers) {
  EXPECT_THAT(run(counting("harmless-arm"), with("harmless-arm", "all", {"--engine", "split"})),
              Prints(kCounts));
}

TEST_P(StubsOn32Bits, LeaveTheOutputOfSqliteAsItIs) {
  const Outcome archive = Job({source_path("tests/support/debian-programs"), "armhf"}).finish();
  const std::string file = file_text(archive.out.substr(0, archive.out.find('\n')));
  const Outcome untraced = on_board(board(), R"(mkdir -p /tmp/sql; cd /tmp/sql; tar -x
      cat >run <<'END'
LD_LIBRARY_PATH=/tmp/sql exec /tmp/sql/sqlite3 :memory: "create table t(a, b);
  with recursive n(i) as (select 1 union all select i + 1 from n where i < 30)
  insert into t select i * 1.5, printf('%x', i * i) from n; create index by_b on t(b);
  select avg(a), group_concat(b), json_object('n', count(*)) from t where b like '%1%';"
END
      sh run)",
                                    {.input = file});
  ASSERT_THAT(untraced, Prints(HasSubstr("{\"n\":")));
  const Outcome traced = run(R"(global calls, returns
      probe process("/tmp/sql/libsqlite3.so.0").function("*").call { calls++ }
      probe process("/tmp/sql/libsqlite3.so.0").function("*").return { returns++ }
      probe end { printf("%d\n", calls > 5000 && returns <= calls && returns > calls * 99 / 100) })",
                             {"--engine", "capture", "-c", "sh /tmp/sql/run"});
  EXPECT_THAT(traced, Prints(untraced.out + "1\n"));
  shell("rm -r /tmp/sql");
}

TEST_P(StubsOn32Bits, DoABusyProgramNoHarmHoweverARunEnds) {
  const Outcome outcome = Job({source_path("tests/support/stub-rounds"), boardtap_words({})[0],
                               board(), program("arm32", "harmless"), "5"})
                              .finish();
  EXPECT_THAT(outcome, Prints("ok\n"));
}

TEST_P(StubsOn32Bits, KeepANamedProcessApartFromTheTargetAndOutliveTheAgent) {
  const std::string pid = start("", "fork moved await restored");
  Job job(boardtap_words({"run", "-t", target(), "-c", "sleep 600", "-e", R"(global told
      probe timer.ms(10) { if (!told++) println("live") }
      probe process("/dev/harmless").function("t_empty") { println("not the target") }
      probe process()" + pid + R"().function("a_tail") { println(pid()) })"}));
  job.wait_for_out("live\n");
  shell("kill -USR2 " + pid);
  const std::string hits = pid + "\n" + pid + "\n";
  job.wait_for_out(hits);
  // The patcher's parent is the agent.
  shell(
      "p=$(pidof boardtap-patch); kill -KILL $(cut -d' ' -f4 /proc/$p/stat);"
      "while grep -q '^State:.[RSD]' /proc/$p/status; do usleep 10000; done");
  EXPECT_EQ(job.finish().out, "live\n" + hits);
  EXPECT_THAT(finish(pid), Prints(pid + "\nok\n"));
  EXPECT_THAT(run("probe begin { exit() }"), Prints(""));
}

TEST_P(StubsOn32Bits, CatchProgramsAsTheyStartWithNoTarget) {
  on_board(board(), "cat >/tmp/harmless; chmod +x /tmp/harmless",
           {.input = file_text(program("arm32", "harmless"))});
  Job job(boardtap_words({"run", "-t", target(), "-e", R"(global told
      probe timer.ms(10) { if (!told++) println("live") }
      probe process("/tmp/harmless").{function("_start"), function("p_catch").return} {
        println(ppfunc()) })"}));
  job.wait_for_out("live\n");
  EXPECT_THAT(shell("/tmp/harmless all; rm /tmp/harmless"), Prints("ok\n"));
  job.signal(SIGINT);
  EXPECT_THAT(job.finish(), Prints("live\n_start\np_catch\n"));
}

class StubsOn64Bits : public Stubs {};
ON_ONE_BOARD(StubsOn64Bits, "arm64");

TEST_P(StubsOn64Bits, CanBeOnEveryLineAndAreNoSystemCall) {
  const Outcome outcome = run(R"(global lines, inside, calls
      probe process("./harmless").statement("*@harmless.cc:*") { lines++ }
      probe process("./harmless").function("i_*") { inside++ }
      probe syscall_any { if (pid() == target() && syscall_nr > 0xf0005) calls++ }
      probe end { printf("%d %d %d\n", lines > 2000, inside, calls) })",
                              with("harmless", "all", {"--engine", "capture"}));
  EXPECT_THAT(outcome, Prints("ok\n1 36 0\n"));
}

TEST_P(StubsOn64Bits, TellOfAFullTableAndOfSeccomp) {
  const Outcome outcome = run(
      R"(global n; probe process("./harmless").{function("p_*boun*"), function("t_empty"), function("odd_*")}.return { n++ }
             probe end { println(n > 3000 && n <= 4096) })",
      with("harmless", "bounce confine moved"));
  EXPECT_THAT(outcome, Prints("ok\n1\n"));
  EXPECT_THAT(outcome.err,
              AllOf(HasSubstr("2 of 5 sites cannot be patched safely"),
                    HasSubstr("returns: their functions are called from more places"),
                    HasSubstr("probes were disabled in a process that asked for seccomp")));
}

TEST_P(StubsOn64Bits, SeeALibraryThatIsLoadedAgainMuchLater) {
  EXPECT_THAT(run(R"(global n; probe process("./libplugin.so").function("plugin_add") { n++ }
                     probe end { println(n) })",
                  with("harmless", "use ./libplugin.so load ./libplugin.so",
                       {"--push", program("arm32", "libplugin.so")})),
              Prints("ok\n4\n"));
}

TEST_P(StubsOn64Bits, RefuseTheReturnOfAFunctionThatJumpsToDlsym) {
  EXPECT_THAT(run(R"(probe process.function("next_symbol").return {})", with("harmless", "")),
              FailsWith("it ends with a jump to dlsym, and that reads its return address"));
}

TEST_P(StubsOn64Bits, RefuseAProcessUnderSeccomp) {
  const std::string pid = start("confine", "moved restored");
  EXPECT_THAT(run(R"(probe process("/dev/harmless").function("t_empty") { exit() })", {"-x", pid}),
              FailsWith("cannot be probed: it is under seccomp"));
  EXPECT_THAT(finish(pid), Prints("ok\n"));
}

class StubsWithoutBpf : public Stubs {};
ON_ONE_BOARD(StubsWithoutBpf, "vendor");

TEST_P(StubsWithoutBpf, ReachEveryProcessAndComeOutAtTheEnd) {
  const std::string pid = start("", "moved await restored");
  Job job(boardtap_words({"run", "-t", target(), "-e", R"(
      probe timer.ms(10) { if (!told++) println("live") }
      probe process("/dev/harmless").function("t_zero").return { println(returnval()) }
      global told)"}));
  job.wait_for_out("live\n");
  // The site is taken until that run ends.
  EXPECT_THAT(run(R"(probe process("/dev/harmless").function("t_zero") { exit() })", {"-x", pid}),
              FailsWith("has been changed, as by a debugger or another run of boardtap"));
  shell("kill -USR2 " + pid);
  job.wait_for_out("50\n3\n");
  job.signal(SIGINT);
  EXPECT_THAT(job.finish(), Prints("live\n50\n3\n"));
  EXPECT_THAT(finish(pid), Prints(pid + "\nok\n"));
}

}  // namespace
}  // namespace boardtap::test
