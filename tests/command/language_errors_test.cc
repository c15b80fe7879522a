// What a script that goes wrong is told, whether before it runs or as it does.
#include "support/command.h"
#include "support/paths.h"

namespace boardtap::test {
namespace {

using testing::HasSubstr;
using testing::Not;

Outcome run(const std::string& script, const Words& more = {}) {
  return run_script("local", script, more);
}

TEST(RunTimeErrors, PointAtTheOperation) {
  const Outcome outcome = run("probe begin {\n  println(7 % target())\n}");
  EXPECT_THAT(outcome, FailsWith("error: division by 0\n"
                                 "  <input>:2:11\n"
                                 "  2 |   println(7 % target())\n"
                                 "    |           ^~~~~~~~~~~~\n"));
}

TEST(RunTimeErrors, InTheLibraryPointAtTheCall) {
  const Outcome outcome =
      run("function f(s) {\n  return stringat(s, 9)\n} probe oneshot { println(f(\"\")) }");
  EXPECT_THAT(outcome, FailsWith("<input>:2:10"));
  EXPECT_THAT(outcome.err, Not(HasSubstr(".stp")));
}

TEST(RunTimeErrors, InAnIncludedFilePointIntoIt) {
  const Scratch folder;
  folder.write("mine.stp", "function half(n) {\n  return 2 / n\n}\n");
  EXPECT_THAT(run("probe begin { println(half(0)) }", {"-I", folder.path()}),
              FailsWith("mine.stp:2"));
}

TEST(RunTimeErrors, RunErrorProbesInPlaceOfEndProbes) {
  const Outcome outcome = run(R"(probe begin { print("a"); error("stop"); print("b") }
                                 probe end { print("end") } probe error { print("error") })");
  EXPECT_THAT(outcome, FailsWith("error: stop"));
  EXPECT_EQ(outcome.out, "aerror");
}

TEST(RunTimeErrors, AreSurvivedUpToMaxErrors) {
  const std::string script = R"(global n probe timer.ms(1) { print(++n); error("again") })";
  const Outcome outcome = run(script, {"-D", "MAXERRORS=2"});
  EXPECT_THAT(outcome, FailsWith("again"));
  EXPECT_EQ(outcome.out, "123");
}

TEST(Limits, NoTryCatchesAnEndlessLoop) {
  EXPECT_THAT(run("probe begin { while (1) try { while (1) {} } catch {} }"),
              FailsWith("-D MAXACTION_INTERRUPTIBLE"));
  EXPECT_THAT(run("probe timer.ms(1) { for (i = 0; i < 1001; i++) {} exit() }"),
              FailsWith("-D MAXACTION=N"));
}

TEST(Limits, StopEndlessRecursion) {
  EXPECT_THAT(run("function f(n) { return f(n + 1) + 1 } probe begin { println(f(0)) }"),
              FailsWith("-D MAXNESTING"));
}

TEST(Limits, AFullArrayNamesItself) {
  EXPECT_THAT(run("global a probe begin { while (1) a[i++] = 1 }"),
              FailsWith("'a' is full at 2048"));
}

TEST(Refusals, NameTheCause) {
  const std::pair<std::string, std::string> cases[] = {
      {"println($x)", "$x"},
      {"println(@entry(pid()))", "only in a .return probe"},
      {"println($return)", "only when a function returns"},
      {"p = pid(); println(p->next)", "'p' has no known pointer type"},
      {"println($x.member)", "reached with '->'"},
      {"println($x$)", "has no $variables"},
      {"println(@uregister(0))", "a process's registers"},
      {"println(user_string(pid()))", "<input>:1:23"},
      {"println(__pid())", "__pid"},
  };
  for (const auto& [statement, cause] : cases) {
    EXPECT_THAT(run("probe begin { " + statement + " exit() }"), FailsWith(cause)) << statement;
  }
}

TEST(Refusals, ARecursiveFunctionCannotUseVariables) {
  EXPECT_THAT(run("function f(n) { return n ? f(n - 1) : $x } probe begin { println(f(1)) }"),
              FailsWith("f() is recursive"));
}

TEST(Passes, ParsingNeedsNoBoardUnlessAConditionalAsks) {
  EXPECT_THAT(run_script("exec:false", "probe begin { println(1) }", {"-p1"}),
              Prints(HasSubstr("println")));
  EXPECT_EQ(run_script("exec:false", R"(%( arch == "arm" %? probe end {} %))", {"-p1"}).status, 1);
}

TEST(Passes, AnalysisShowsTypesAndRunsNothing) {
  EXPECT_THAT(run(R"(global a probe begin { a["k"] = 1; error("ran") })", {"-p2"}),
              Prints(HasSubstr("a[2048]:long [string]")));
}

TEST(Listing, ShowsAliasesSortedWithTheirVariables) {
  const Scratch folder;
  folder.write("mine.stp", R"(probe my.b = begin { n = 1; s = "" } probe my.a = end {})");
  EXPECT_THAT(run_boardtap({"run", "-I", folder.path(), "-l", "my.*"}), Prints("my.a\nmy.b\n"));
  EXPECT_THAT(run_boardtap({"run", "-I", folder.path(), "-L", "my.b"}),
              Prints("my.b n:long s:string\n"));
  EXPECT_EQ(run_boardtap({"run", "-l", "nothing.*?"}).status, 1);
}

}  // namespace
}  // namespace boardtap::test
