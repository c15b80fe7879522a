// -c, -x and --push, on the target "local".
#include <unistd.h>

#include <csignal>
#include <filesystem>

#include "support/command.h"
#include "support/paths.h"

namespace boardtap::test {
namespace {

namespace fs = std::filesystem;

const std::string kFrame = R"(probe begin { print("<") } probe end { print(">") })";

Outcome run_command(const std::string& command, const Setting& setting = {}) {
  return run_script("local", kFrame, {"-c", command}, setting);
}

TEST(TargetCommand, RunsBetweenBeginAndEndWithItsStreamsApart) {
  const Outcome outcome = run_command("echo out; echo err >&2; cat", {.input = "not for it"});
  EXPECT_THAT(outcome, Prints("<out\n>"));
  EXPECT_EQ(outcome.err, "err\n");
}

TEST(TargetCommand, IsItselfTheTarget) {
  for (const char* command : {"readlink '/proc/self'", "readlink /proc/sel[f] 2>&1",
                              "A=1 readlink ${NONE:-/proc/self}"}) {
    const Outcome outcome = run_script("local", "probe end { println(target()) }", {"-c", command});
    const std::string pid = outcome.out.substr(0, outcome.out.find('\n') + 1);
    EXPECT_THAT(outcome, Prints(pid + pid));
    EXPECT_GT(pid.size(), 1);
  }
}

TEST(TargetCommand, HasTheShellsPowers) {
  EXPECT_THAT(run_command("echo abc | tr a-c x-z"), Prints("<xyz\n>"));
  EXPECT_THAT(run_command("A='1 2' printenv A"), Prints("<1 2\n>"));
  EXPECT_THAT(run_command("umask 22"), Prints("<>"));
}

TEST(TargetCommand, InheritsNoDescriptorOrSignalState) {
  EXPECT_THAT(run_command("ls /proc/self/fd"), Prints("<0\n1\n2\n3\n>"));  // The last is ls's own.
  // The C library keeps signals 32 and 33 to itself.
  EXPECT_THAT(run_command("grep -cE '^Sig(Blk|Ign):.0{7}[01][08]0{7}$' /proc/self/status"),
              Prints("<2\n>"));
}

TEST(TargetCommand, LosesNoneOfALargeOutput) {
  const Outcome outcome = run_command("head -c 5000000 /dev/zero");
  EXPECT_EQ(outcome.status, 0);
  EXPECT_TRUE(outcome.out == "<" + std::string(5000000, '\0') + ">");
}

TEST(TargetCommand, ThatFailsIsAWarningAndAFailingStatus) {
  const Outcome outcome = run_command("exit 3");
  EXPECT_THAT(outcome, FailsWith("warning: the -c command exited with status 3"));
  EXPECT_EQ(outcome.out, "<>");
  EXPECT_THAT(run_command("sh -c 'kill -9 $$'"), FailsWith("killed by signal 9"));
}

TEST(TargetCommand, ThatCannotRunStopsEverythingBeforeBegin) {
  const Scratch scratch;
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"nonesuch 1", "command not found on the board: nonesuch"},
      {"nonesuch $HOME", "command not found on the board: nonesuch"},
      {"./nonesuch", "--push"},
      {scratch.write("data", ""), "not executable"},
      {scratch.path(), "not a file"}};
  for (const auto& [command, message] : cases) {
    const Outcome outcome = run_command(command);
    EXPECT_THAT(outcome, FailsWith(message));
    EXPECT_EQ(outcome.out, "");
  }
}

TEST(TargetCommand, ThatTheKernelRefusesIsExplained) {
  const Scratch scratch;
  const auto executable = [&](const std::string& name, const std::string& bytes) {
    std::string path = scratch.write(name, bytes);
    fs::permissions(path, fs::perms::owner_all);
    return path;
  };
  EXPECT_THAT(run_command(executable("a", std::string("\177ELF\0", 5))), FailsWith("another CPU"));
  EXPECT_THAT(run_command(executable("b", "#!/no/such\n")), FailsWith("interpreter"));
  EXPECT_THAT(run_command(executable("c", "echo $1\n") + " bare"), Prints("<bare\n>"));
}

TEST(TargetCommand, NeverStartsAfterExitInBegin) {
  EXPECT_THAT(run_script("local", "probe begin { exit() }", {"-c", "echo started"}), Prints(""));
}

TEST(TargetCommand, GetsTermAndThenKillWhenTheRunEndsFirst) {
  const std::string command = "trap 'echo term' TERM; echo ready $$; while :; do sleep 1; done";
  Job job(boardtap_words({"run", "-e", kFrame, "-c", command}));
  job.wait_for_out("ready");
  job.signal(SIGINT);
  const Outcome outcome = job.finish();
  EXPECT_THAT(outcome, Prints(testing::EndsWith("\nterm\n>")));
  EXPECT_NE(::kill(std::stoi(outcome.out.substr(outcome.out.find(' '))), 0), 0);
}

TEST(TargetCommand, RunsWhereTheUserIsUnlessFilesArePushed) {
  const Scratch here;
  const Scratch temporary;
  const Setting setting{.environment = {"TMPDIR=" + temporary.path()}, .folder = here.path()};
  std::string large(3'000'000, 'x');
  for (size_t i = 0; i < large.size(); i += 7) large[i] = static_cast<char>(i);
  fs::permissions(here.write("large one", large), fs::perms(0640));
  fs::permissions(here.write("empty", ""), fs::perms(0755));
  here.write("other", "");
  EXPECT_THAT(run_command("ls", setting), Prints("<empty\nlarge one\nother\n>"));

  const std::string command = "stat -c '%n %a' *; cmp 'large one' '" + here.path() + "/large one'";
  EXPECT_THAT(run_script("local", kFrame, {"--push", "./large one", "--push=empty", "-c", command},
                         setting),
              Prints("<empty 755\nlarge one 640\n>"));
  EXPECT_TRUE(fs::is_empty(temporary.path()));
}

TEST(TargetProcess, MustExist) {
  const std::string script = "probe oneshot { print(target()) }";
  const std::string pid = std::to_string(::getpid());
  EXPECT_THAT(run_script("local", script, {"-x", pid}), Prints(pid));
  EXPECT_THAT(run_script("local", script), Prints("0"));
  EXPECT_THAT(run_script("local", script, {"-x", "99999999"}), FailsWith("no process 99999999"));
}

}  // namespace
}  // namespace boardtap::test
