// The options of `boardtap run` and `boardtap list`, on the target "local".
#include <filesystem>

#include "support/command.h"
#include "support/paths.h"

namespace boardtap::test {
namespace {

using testing::AllOf;
using testing::ContainsRegex;
using testing::HasSubstr;
using testing::Not;

const std::string kHello = R"(probe oneshot { println("hello") })";
// Reaching it fails, so a test that names it shows what is found before connecting.
const std::string kNoBoard = "exec:false";

Outcome run(const std::string& script, const Words& more = {}) {
  return run_script("local", script, more);
}

TEST(Options, HelpAndVersion) {
  EXPECT_THAT(run_boardtap({"--help"}), Prints(AllOf(HasSubstr("  run "), HasSubstr("  list "))));
  EXPECT_THAT(run_boardtap({"run", "--help"}), Prints(HasSubstr("--push FILE")));
  EXPECT_THAT(run_boardtap({"--version"}), Prints(ContainsRegex("^boardtap [0-9.]+\n$")));
  EXPECT_THAT(run_boardtap({"trace.stp"}), FailsWith("unknown subcommand 'trace.stp'"));
}

TEST(Options, AScriptComesFromAFileOrStandardInput) {
  const Scratch scratch;
  const Outcome outcome = run_boardtap({"run", scratch.write("a.stp", kHello)});
  EXPECT_THAT(outcome, Prints("hello\n"));
  EXPECT_EQ(outcome.err, "");
  EXPECT_THAT(run_boardtap({"run", "-", "7"}, {.input = "probe oneshot { print($1) }"}),
              Prints("7"));
}

TEST(Options, ArgumentsMayBeNegativeOddOrAmongOptions) {
  const std::string script = R"(probe oneshot { printdln("|", $1, @2, @3, @4, @5, @6) })";
  EXPECT_THAT(run(script, {"-5", "[a,b]", "-w", "", "list", "--", "-v", "--"}),
              Prints("-5|[a,b]||list|-v|--\n"));
}

TEST(Options, MistakesAreNamedBeforeConnecting) {
  const Scratch scratch;
  const std::string file = scratch.write("file", "");
  const std::vector<std::pair<Words, std::string>> mistakes = {
      {{"-g"}, "guru mode (-g) is not supported"},
      {{"-Z"}, "unknown option '-Z'"},
      {{"--bogus=1"}, "unknown option '--bogus=1'"},
      {{"-c"}, "-c needs a value"},
      {{"-e", kHello}, "-e can be given only once"},
      {{"-l", "begin"}, "only one of -e, -l and -L"},
      {{"-T", "0"}, "-T takes a positive number"},
      {{"-T", "5s"}, "-T takes a positive number"},
      {{"-T", "nan"}, "-T takes a positive number"},
      {{"-x", "me"}, "-x takes a number"},
      {{"-x", "1", "-c", "true"}, "-c and -x"},
      {{"-p9"}, "-p takes a number from 1 to 5"},
      {{"-s", "4096"}, "-s takes a number"},
      {{"-s", "0K"}, "-s takes a number"},
      {{"--without", "bpf,steam"}, "no feature 'steam'"},
      {{"-w", "-W"}, "-w and -W"},
      {{"-G", "n"}, "-G takes NAME=VALUE"},
      {{"-DMAXACTION=many"}, "MAXACTION"},
      {{"--engine", "steam"}, "kernel, split or capture"},
      {{"--remote", "board"}, "-t and --remote"},
      {{"-a", "vax"}, "unknown architecture 'vax'"},
      {{"-r", ""}, "-r is empty"},
      {{"-r", file}, file},
      {{"--sysroot", file}, "is not a directory"},
      {{"-I", "/no/such/folder"}, "/no/such/folder"},
      {{"-c", "echo 'a"}, "no closing '"},
      {{"-o", "/no/such/folder/out"}, "cannot write the -o file"},
      {{"-o", scratch.path()}, "Is a directory"},
      {{"--push", "/no/such/file"}, "cannot push '/no/such/file'"},
      {{"--push", scratch.path()}, "not a regular file"},
      {{"--push", file, "--push", file}, "the same name"},
  };
  for (const auto& [words, message] : mistakes) {
    EXPECT_THAT(run_script(kNoBoard, kHello, words), FailsWith(message));
  }
  EXPECT_THAT(run_script(kNoBoard, "probe begin { 1 + }"), FailsWith("<input>:1:19"));
  EXPECT_THAT(run_boardtap({"run", "-t", kNoBoard, "/no/such.stp"}), FailsWith("/no/such.stp"));
  EXPECT_THAT(run_boardtap({"run"}), FailsWith("no script"));
}

TEST(Options, TheTargetComesFromTheEnvironmentUnlessGiven) {
  const Setting setting{.environment = {"BOARDTAP_TARGET=" + kNoBoard}};
  EXPECT_THAT(run_boardtap({"run", "-e", kHello}, setting), FailsWith("without giving a shell"));
  EXPECT_THAT(run_boardtap({"run", "-e", kHello, "--target=local"}, setting), Prints("hello\n"));
  EXPECT_THAT(run_boardtap({"run", "-e", kHello, "--remote", "direct://"}, setting),
              Prints("hello\n"));
}

TEST(Options, GlobalsAndLimitsAreSet) {
  EXPECT_THAT(
      run("global n = 1, s = \"\" probe oneshot { print(n, s) }", {"-Gn=-4", "-G", "s=a=b"}),
      Prints("-4a=b"));
  const std::string loop = "probe oneshot { for (i = 0; i < 50000; i++) n++; print(n) }";
  EXPECT_THAT(run(loop), FailsWith("MAXACTION"));
  EXPECT_THAT(run(loop, {"-DMAXACTION=100000"}), Prints("50000"));
}

TEST(Options, IncludedFoldersAddToTheLibrary) {
  const Scratch scratch;
  scratch.write("mine.stp", "function mine() { return 42 }");
  EXPECT_THAT(run("probe oneshot { print(mine()) }", {"-I", scratch.path()}), Prints("42"));
}

TEST(Options, OutputFileTakesOnlyTheScriptsOutput) {
  const Scratch scratch;
  const std::string out = scratch.write("out", "what was there before");
  EXPECT_THAT(run("probe begin { nonesuch() }", {"-o", out}), FailsWith("nonesuch"));
  EXPECT_EQ(file_text(out), "what was there before");
  EXPECT_THAT(run("probe end { print(1) }", {"-o", out, "-c", "echo command"}),
              Prints("command\n"));
  EXPECT_EQ(file_text(out), "1");
}

TEST(Options, OutputFileIsATimeFormatAndNeverTheScript) {
  const Scratch scratch;
  EXPECT_EQ(run("probe begin { nonesuch() }", {"-o", scratch.path() + "/new"}).status, 1);
  EXPECT_TRUE(std::filesystem::is_empty(scratch.path()));
  EXPECT_THAT(run(kHello, {"-o", scratch.path() + "/100%%"}), Prints(""));
  EXPECT_EQ(file_text(scratch.path() + "/100%"), "hello\n");
  const std::string script = scratch.write("a.stp", kHello);
  EXPECT_THAT(run_boardtap({"run", script, "-o", script}), FailsWith("overwrite the script"));
}

TEST(Options, WarningsAreShownHiddenOrFatal) {
  const std::string at_compile_time = "probe oneshot { print(unset + 1) }";
  const std::string at_run_time = R"(probe oneshot { warn("careful\n"); print(1) })";
  for (const std::string& script : {at_compile_time, at_run_time}) {
    const Outcome shown = run(script);
    EXPECT_THAT(shown, Prints("1"));
    EXPECT_THAT(shown.err, HasSubstr("warning: "));
    EXPECT_EQ(run(script, {"-w"}).err, "");
    EXPECT_THAT(run(script, {"-W"}), FailsWith("-W makes this warning an error"));
  }
  EXPECT_EQ(run(at_compile_time, {"-W"}).out, "");
  EXPECT_THAT(run(at_run_time).err, HasSubstr("warning: careful\n"));
}

TEST(Options, MessagesCannotDriveTheTerminal) {
  EXPECT_THAT(run(R"(probe begin { error(sprintf("%c[2J", 27)) })").err,
              AllOf(HasSubstr("[2J"), Not(HasSubstr("\033"))));
}

TEST(Options, VerboseShowsStagesAndPlacements) {
  const Outcome outcome = run("probe begin { print(1) } probe timer.ms(1) { exit() }", {"-vv"});
  EXPECT_THAT(outcome, Prints("1"));
  EXPECT_THAT(outcome.err, ContainsRegex("connected to local.*compiled in [0-9]+ ms.*"
                                         "begin: agent.*live in [0-9]+ ms"));
  EXPECT_EQ(run("probe begin { exit() }", {"--explain"}).err, "boardtap: begin: agent\n");
}

TEST(Options, EarlyPassesRunNothing) {
  const std::string script = "probe begin { print(6 * 7); exit() }";
  EXPECT_THAT(run_script(kNoBoard, script, {"-p1"}), Prints(HasSubstr("probe begin")));
  EXPECT_THAT(run(script, {"-p", "2"}), Prints(HasSubstr("begin")));
  EXPECT_THAT(run(script, {"-p4"}), Prints(""));
  EXPECT_THAT(run("probe begin { nonesuch() }", {"-p2"}), FailsWith("nonesuch"));
}

TEST(Options, AnArchitectureStandsInForABoard) {
  const std::string script = R"(probe begin { print(%( arch == "arm64" %? 6464 %: 3232 %)) })";
  EXPECT_THAT(run_boardtap({"run", "-p1", "-a", "arm64", "-e", script}), Prints(HasSubstr("6464")));
  EXPECT_THAT(run_boardtap({"run", "-p2", "-a", "arm", "-e", script}), Prints(HasSubstr("3232")));
  EXPECT_THAT(run(kHello, {"-a", "arm"}), FailsWith("-a arm contradicts the target 'local'"));
}

TEST(Options, ListingHasFiveSpellings) {
  for (const Words& words : std::vector<Words>{{"list", "begin"},
                                               {"list", "-l", "begin"},
                                               {"list", "-L", "begin"},
                                               {"run", "-l", "begin"},
                                               {"run", "-L", "begin"}}) {
    EXPECT_THAT(run_boardtap(words), Prints("begin\n"));
  }
  EXPECT_THAT(run_boardtap({"list", "nonesuch"}), FailsWith("nonesuch"));
  EXPECT_THAT(run_boardtap({"list"}), FailsWith("no probe point"));
}

}  // namespace
}  // namespace boardtap::test
