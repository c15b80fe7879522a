// Getting the agent onto real boards, with Dropbear and BusyBox.
#include <filesystem>

#include "link/emulated/boards.h"
#include "link/text.h"
#include "support/board.h"
#include "support/stand_in.h"

namespace boardtap::test {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::StartsWith;

constexpr char kScript[] = "probe oneshot { println(6 * 7) }";

TEST(Agent, ForArmv7IsAtMost760KB) {
  EXPECT_LE(std::filesystem::file_size(build_path("agents/agent-armv7")), 760'000);
}

class Links : public BoardTest {
 protected:
  // A shell on the board with mounts of its own, after `setup`. Every place that an agent
  // can go is empty, and none of it is seen by others.
  static std::string fresh(const std::string& setup = "") {
    const std::string commands =
        "set -e; for place in /tmp /var/tmp /dev/shm /run /root; do "
        "mount -t tmpfs tmpfs $place; done\n" +
        setup + "\nexec sh";
    return "exec:" + link::shell_word(build_path("boardtap")) + " board shell " + board() +
           " unshare -m sh -c " + link::shell_word(commands);
  }

  // The real ssh, with a configuration that knows the board's host key and offers `key`.
  Setting ssh_with_key(const std::string& key) const {
    const std::string config = folder_.write(
        "config", "HostKeyAlias board\nUserKnownHostsFile \"" +
                      (used_.files / "known_hosts").string() + "\"\nIdentitiesOnly yes\n" +
                      "BatchMode yes\nIdentityFile \"" + (used_.files / key).string() + "\"\n");
    folder_.write_script("ssh", "exec /usr/bin/ssh -F " + link::shell_word(config) + " \"$@\"");
    return {.environment = {"PATH=" + folder_.path() + ":/usr/bin:/bin"}};
  }
  std::string url(const std::string& user) const {
    return "ssh://" + user + "@127.0.0.1:" + std::to_string(used_.port);
  }

  Variable timeout_{"BOARDTAP_CONNECT_TIMEOUT", "120"};
  StandIns agents_;
  Scratch folder_;
  link::BoardInUse used_ = link::use_board(board(), agents_.options());
};
ON_EACH_BOARD(Links);

class LinksAnywhere : public Links {};
ON_ONE_BOARD(LinksAnywhere, "arm64");

class LinksTo32Bits : public Links {};
ON_ONE_BOARD(LinksTo32Bits, "armv7");

TEST_P(Links, SshReachesDropbear) {
  EXPECT_THAT(run_script(url("root"), kScript, {}, ssh_with_key("key")), Prints("42\n"));
}

TEST_P(LinksAnywhere, ARefusedLoginIsNamed) {
  EXPECT_THAT(run_script(url("root"), kScript, {}, ssh_with_key("no-such-key")),
              FailsWith("the login was refused"));
}

TEST_P(LinksAnywhere, ALoginThatIsNotRootRunsAllButKernelProbes) {
  EXPECT_THAT(run_script(url("guest"), "probe timer.ms(1) { print(uid()); exit() }", {},
                         ssh_with_key("key")),
              Prints("1000"));
  EXPECT_THAT(run_script(url("guest"), "probe vfs.read { exit() }", {}, ssh_with_key("key")),
              FailsWith("is not root (uid 1000)"));
}

TEST_P(LinksAnywhere, ExecReachesBusyBox) {
  EXPECT_THAT(run_script(fresh(), kScript), Prints("42\n"));
}

TEST_P(LinksTo32Bits, TheArmv5AgentRuns) {
  const std::string armv6 = "{ echo 'uname() { echo Linux armv6l; }'; cat; } | sh; exit";
  const Outcome outcome = run_script(fresh(armv6), kScript, {"-v"});
  EXPECT_THAT(outcome, Prints("42\n"));
  EXPECT_THAT(outcome.err, HasSubstr("sending agent-armv5"));
}

TEST_P(Links, TheAgentIsReusedUnlessItIsDamaged) {
  const StandIns::Visit first = agents_.visit(target());
  EXPECT_EQ(first.agent, board());
  EXPECT_THAT(first.path, StartsWith("/tmp/boardtap-0/"));
  EXPECT_THAT(first.detail, HasSubstr("uploaded"));
  EXPECT_THAT(agents_.visit(target()).detail, StartsWith("reusing"));
  ASSERT_THAT(shell("printf X | dd bs=1 seek=99999 conv=notrunc of=" + first.path), Prints(""));
  EXPECT_THAT(agents_.visit(target()).detail, HasSubstr("uploaded"));
  EXPECT_THAT(shell("rm " + first.path), Prints(""));
}

TEST_P(LinksAnywhere, ManyFirstRunsAtOnceAllWork) {
  // More than Dropbear lets log in at a time, and each finds no agent on the board.
  ASSERT_THAT(shell("rm -f /tmp/boardtap-1000/boardtap-*"), Prints(""));
  std::vector<std::unique_ptr<Job>> jobs(7);
  const Setting ssh = ssh_with_key("key");
  for (auto& job : jobs) {
    job = std::make_unique<Job>(boardtap_words({"run", "-t", url("guest"), "-e", kScript}), ssh);
  }
  for (auto& job : jobs) EXPECT_THAT(job->finish(), Prints("42\n"));
}

TEST_P(LinksAnywhere, PlacesThatWillNotDoArePassedOver) {
  const StandIns::Visit visit = agents_.visit(fresh(R"(
      mount -o remount,ro /tmp
      mount -o remount,noexec /var/tmp
      mount -o remount,size=16k /dev/shm)"));
  EXPECT_THAT(visit.path, StartsWith("/run/boardtap-0/"));
  EXPECT_THAT(visit.detail, AllOf(HasSubstr("/tmp cannot be written"),
                                  HasSubstr("/var/tmp does not let programs run"),
                                  HasSubstr("/dev/shm has no room")));
}

TEST_P(LinksAnywhere, FoldersThatOthersControlArePassedOver) {
  const StandIns::Visit visit = agents_.visit(fresh(R"(
      mkdir -m 700 /tmp/boardtap-0; chown guest /tmp/boardtap-0
      mkdir -m 700 /var/tmp/other; ln -s other /var/tmp/boardtap-0
      mkdir -m 770 /dev/shm/boardtap-0
      chmod 777 /run; chmod -t /run)"));
  EXPECT_THAT(visit.path, StartsWith("/root/boardtap-0/"));
  EXPECT_THAT(visit.detail, HasSubstr("/run can be changed by other users"));
}

TEST_P(LinksAnywhere, ABoardWithNoPlaceIsRefused) {
  const std::string refusal =
      agents_.refusal(fresh("for place in /tmp /var/tmp /dev/shm /run /root /dev; do "
                            "mount -o remount,bind,ro $place; done"));
  EXPECT_THAT(refusal, AllOf(HasSubstr("has no place to run the agent from"),
                             HasSubstr("/dev cannot be written"), HasSubstr("mount a tmpfs")));
}

}  // namespace
}  // namespace boardtap::test
