// Getting the agent started, with this machine's shells playing the board.
#include <filesystem>

#include "base/failure.h"
#include "link/text.h"
#include "support/command.h"
#include "support/stand_in.h"

namespace boardtap::test {
namespace {

namespace fs = std::filesystem;
using testing::AllOf;
using testing::HasSubstr;
using testing::Not;
using testing::StartsWith;

class Deploy : public testing::TestWithParam<std::string> {
 protected:
  // `profile` runs before the shell does. Programs in the scratch folder's bin/ come first.
  std::string target(const std::string& profile = "") const {
    return "exec:export TMPDIR=" + link::shell_word(board_.path()) + "; PATH=$TMPDIR/bin:$PATH\n" +
           profile + "\nexec " + GetParam();
  }

  StandIns agents_;
  Scratch board_;
};

INSTANTIATE_TEST_SUITE_P(, Deploy, testing::Values("dash", "bash", "busybox ash"));

TEST_P(Deploy, UploadsOnceIntoAPrivateFolder) {
  const StandIns::Visit first = agents_.visit(target("umask 0"));
  EXPECT_THAT(first.detail, HasSubstr("uploaded the agent " + board_.path()));
  const fs::path folder = fs::path(first.path).parent_path();
  EXPECT_EQ(fs::status(folder).permissions(), fs::perms::owner_all);

  const StandIns::Visit second = agents_.visit(target());
  EXPECT_THAT(second.detail, StartsWith("reusing the agent"));
  EXPECT_EQ(second.path, first.path);
  EXPECT_EQ(std::distance(fs::directory_iterator(folder), {}), 1);
}

TEST_P(Deploy, ReplacesADamagedAgent) {
  const std::string path = agents_.visit(target()).path;
  std::string damaged = file_text(path);
  damaged.back() ^= 1;
  board_.write(path, damaged);
  EXPECT_THAT(agents_.visit(target()).detail, HasSubstr("uploaded"));
  EXPECT_NE(file_text(path), damaged);
}

TEST_P(Deploy, RemovesOtherVersionsOnceTheyAreOld) {
  const std::string old = StandIns().visit(target()).path;
  const std::string recent = StandIns().visit(target()).path;
  fs::last_write_time(old, fs::last_write_time(old) - std::chrono::hours(1));
  agents_.visit(target());
  EXPECT_FALSE(fs::exists(old));
  EXPECT_TRUE(fs::exists(recent));
}

TEST_P(Deploy, IgnoresWhatALoginPrints) {
  const std::string noise = R"(seq 3000; echo warning >&2; printf '\033[1mWelcome\0: start \n# ')";
  EXPECT_THAT(agents_.visit(target(noise)).detail, HasSubstr("uploaded"));
}

TEST_P(Deploy, IgnoresAProfilesShellOptions) {
  EXPECT_THAT(agents_.visit(target() + " -euC").detail, HasSubstr("uploaded"));
}

TEST_P(Deploy, RefusesATerminal) {
  EXPECT_THAT(agents_.refusal("exec:script -qc '" + GetParam() + "' /dev/null"),
              HasSubstr("allocates a terminal"));
}

// BusyBox's shell prefers its own programs to those in PATH.
class OddBoard : public Deploy {};
INSTANTIATE_TEST_SUITE_P(, OddBoard, testing::Values("dash"));

TEST_P(OddBoard, GetsTheAgentForItsCpu) {
  const auto agent_for = [this](const std::string& machine, bool has_vfp) {
    board_.write_script("bin/uname", "echo Linux " + machine);
    board_.write_script("bin/grep", has_vfp ? "true" : "false");
    return agents_.visit(target()).agent;
  };
  EXPECT_EQ(agent_for("armv5tejl", false), "armv5");
  EXPECT_EQ(agent_for("armv6l", true), "armv5");
  EXPECT_EQ(agent_for("armv7l", true), "armv7");
  EXPECT_EQ(agent_for("armv7l", false), "armv5");
  EXPECT_EQ(agent_for("armv8l", true), "arm64");
  EXPECT_EQ(agent_for("aarch64", true), "arm64");
}

TEST_P(OddBoard, IsRefusedByTheNameOfItsCpu) {
  for (const std::string kind :
       {"Linux mips", "Linux armv7b", "Linux aarch64_be", "Darwin arm64"}) {
    board_.write_script("bin/uname", "echo " + kind);
    EXPECT_THAT(agents_.refusal(target()), AllOf(HasSubstr("no agent"), HasSubstr(kind)));
  }
  board_.write_script("bin/uname", R"(printf 'Linux \033[2J')");
  EXPECT_THAT(agents_.refusal(target()), HasSubstr("which is Linux \\x1b[2J"));
}

// Android's /data/local/tmp is 0771, of the user and group 2000, who could swap root's agent.
TEST_P(OddBoard, UsesAndroidsFolderOnlyAsItsOwner) {
  fs::permissions(board_.path(), static_cast<fs::perms>(0771));
  board_.write_script("bin/ls", R"sh(/bin/ls "$@" | {
    read -r mode _ && echo "$mode 2 $(id -u) $(id -u)"
    read -r mode _ && [ .. -ef "$TMPDIR" ] && echo "$mode 2 2000 2000"; })sh");
  board_.write_script("bin/id", "echo 2000");
  EXPECT_THAT(agents_.visit(target()).path, StartsWith(board_.path() + "/boardtap-2000/"));
  board_.write_script("bin/id", "echo 0");
  EXPECT_THAT(agents_.refusal(target()), HasSubstr(board_.path() + " can be changed by other"));
}

TEST_P(OddBoard, NeedsFewPrograms) {
  const std::string only = "PATH=$TMPDIR/bin";
  const auto install = [this](const std::string& tool) {
    fs::create_symlink("/bin/" + tool, board_.path() + "/bin/" + tool);
  };
  // The stand-in needs a head, and this one cannot do what an upload needs.
  board_.write_script("bin/head", R"([ "$2" = 256 ] && exec dd bs=1 count=256)");
  for (const char* tool :
       {"dash", "uname", "id", "ls", "mkdir", "chmod", "mv", "rm", "cat", "dd"}) {
    install(tool);
  }
  EXPECT_THAT(agents_.refusal(target(only)), HasSubstr("has no sha256sum or md5sum command"));
  install("md5sum");
  EXPECT_THAT(agents_.visit(target(only)).detail, HasSubstr("uploaded"));
}

TEST_P(OddBoard, ThatDiesDuringTheUploadIsReported) {
  board_.write_script("bin/head", "kill -KILL 0");
  EXPECT_THAT(agents_.refusal(target()), AllOf(HasSubstr("lost the link"), HasSubstr("signal 9")));
}

TEST(Exec, ACommandThatGivesNoShellIsReported) {
  const StandIns agents;
  EXPECT_THAT(agents.refusal(R"(exec:printf 'no\033 device' >&2; exit 3)"),
              AllOf(HasSubstr("ended without giving a shell"), HasSubstr("\nno\\x1b device\n"),
                    HasSubstr("exited with status 3"), Not(HasSubstr("\x1b"))));
  EXPECT_THAT(agents.refusal("exec:no-such-program"), HasSubstr("not found"));
  EXPECT_THAT(agents.refusal("exec: "), HasSubstr("names no command"));
  EXPECT_THAT(agents.refusal("exec:yes"), HasSubstr("in a megabyte of output"));
}

TEST(Exec, SilenceHasATimeLimit) {
  const Variable limit("BOARDTAP_CONNECT_TIMEOUT", "1");
  EXPECT_THAT(StandIns().refusal("exec:sleep 600"), HasSubstr("no answer from 'sleep 600' in 1 s"));
}

TEST(Exec, AWaitCanBeInterrupted) {
  EXPECT_THAT([] { link::connect("exec:sleep 600", {.interrupted = [] { return true; }}); },
              testing::ThrowsMessage<Failure>("interrupted"));
}

TEST(Agents, OneThatIsNotBuiltIsNamed) {
  const Scratch empty;
  for (const char* target : {"local", "exec:sh"}) {
    EXPECT_THAT([&] { link::connect(target, {.agents = empty.path()}); },
                testing::ThrowsMessage<Failure>(HasSubstr(empty.path() + "/agent-")));
  }
}

}  // namespace
}  // namespace boardtap::test
