// procfs, prometheus and input probes, on the target "local".
#include "support/command.h"
#include "support/paths.h"

namespace boardtap::test {
namespace {

using testing::HasSubstr;

// With a file pushed, the command runs in the directory that holds the pipes.
Outcome run_beside(const std::string& script, const std::string& commands) {
  const Scratch scratch;
  return run_script("local", script,
                    {"--push", scratch.write_script("job", commands), "-c", "./job"});
}

TEST(Files, EachReaderRunsTheHandlerOnce) {
  const Outcome outcome = run_beside(
      R"(global n
         probe procfs("count").read { $value = "lost"; $value = sprint(++n); $value .= $value . "\n" })",
      "cat count count count");
  EXPECT_THAT(outcome, Prints("11\n22\n33\n"));
  EXPECT_THAT(outcome.err, HasSubstr("/count on the board"));
}

TEST(Files, EachLineWrittenRunsTheHandler) {
  EXPECT_THAT(run_beside(R"(probe procfs.write { printf("<%s>", $value) })",
                         R"(printf 'a\nbc\n' >command; printf d >command)"),
              Prints("<a\n><bc\n><d>"));
}

TEST(Files, TextBeyondMaxsizeIsCutWithAWarning) {
  const std::string body = R"({ for (i = 0; i < 2000; i++) $value .= sprintf("%100d", i) })";
  EXPECT_THAT(run_beside("probe procfs.read.maxsize(200000) " + body, "wc -c <command"),
              Prints("200000\n"));
  const Outcome cut = run_beside("probe procfs.read.maxsize(150) " + body, "wc -c <command");
  EXPECT_THAT(cut, Prints("150\n"));
  EXPECT_THAT(cut.err, HasSubstr("was cut"));
}

TEST(Files, PrometheusLabelsAreEscaped) {
  EXPECT_THAT(run_beside(R"(global a, b
                            probe begin { a["x\"y\\\n", 2] = 7; b[2] = 5 }
                            probe prometheus {
                              @prometheus_dump_array2(a, "hits", "who", "cpu")
                              @prometheus_dump_array1_map(b, "errors", "kind", sprint, errno_str)
                            })",
                         "cat __prometheus"),
              Prints(R"(hits{who="x\"y\\\n",cpu="2"} 7
errors{kind="ENOENT"} 5
)"));
}

TEST(Files, MistakesAreExplained) {
  const std::vector<std::pair<std::string, std::string>> mistakes = {
      {R"(probe procfs("../x").read {})", "cannot name a procfs file"},
      {"probe procfs.read.maxsize(0) {}", "out of range"},
      {"probe procfs.read, procfs.write {}", "both read and written"},
      {R"(probe begin { $value = "" })", "only in a procfs probe"},
      {"probe procfs.read { $value = 1 }", "string"},
  };
  for (const auto& [script, message] : mistakes) {
    EXPECT_THAT(run_script("local", script), FailsWith(message)) << script;
  }
}

TEST(Input, ComesByTheByteAndByTheLine) {
  EXPECT_THAT(run_script("local",
                         R"(probe input.char { print(char, ".") }
                            probe input.line { print("<", line, ">"); if (line == "c") exit() })",
                         {}, {.input = "ab\n\nc"}),
              Prints("a.b.\n.<ab\n>\n.<\n>c.<c>"));
}

TEST(Input, LongInputArrivesWhole) {
  EXPECT_THAT(run_script("local",
                         R"(global n
                            probe input.char { n++ }
                            probe input.line { print(n, " ", strlen(line)); exit() })",
                         {"-DMAXSTRINGLEN=100"}, {.input = std::string(5000, 'x') + "\n"}),
              Prints("5001 99"));
}

}  // namespace
}  // namespace boardtap::test
