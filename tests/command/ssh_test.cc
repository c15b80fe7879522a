// ssh targets, with a script playing ssh, or a closed port playing the board.
#include <netinet/in.h>
#include <sys/socket.h>

#include <cstdlib>

#include "base/file.h"
#include "link/text.h"
#include "support/command.h"
#include "support/stand_in.h"

namespace boardtap::test {
namespace {

using testing::AllOf;
using testing::HasSubstr;

TEST(RealSsh, AnUnreachableBoardIsNamed) {
  // Bound, so that no one else has the port, but not listening.
  const Fd socket(::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
  sockaddr_in address{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
  socklen_t size = sizeof address;
  ASSERT_EQ(::bind(socket.get(), reinterpret_cast<sockaddr*>(&address), size), 0);
  ASSERT_EQ(::getsockname(socket.get(), reinterpret_cast<sockaddr*>(&address), &size), 0);
  const std::string target = "ssh://root@127.0.0.1:" + std::to_string(ntohs(address.sin_port));
  EXPECT_THAT(run_script(target, "probe oneshot {}"),
              AllOf(FailsWith("cannot reach " + target + ": the board is unreachable"),
                    FailsWith("Connection refused")));
}

class MockSsh : public testing::Test {
 protected:
  void ssh_does(const std::string& commands) const {
    folder_.write_script("ssh", "export TMPDIR=${0%/*}; cd \"$TMPDIR\"\n" + commands);
  }

  // Runs a script with boardtap at a terminal. `typist` prints what is typed once ssh prompts.
  Outcome at_terminal(const std::string& typist) const {
    ssh_does(R"(stty -echo </dev/tty; touch prompted; read -r password </dev/tty
                stty echo </dev/tty; [ "$password" = sesame ] && exec sh)");
    const std::string run = link::shell_word(build_path("boardtap")) +
                            " run -t root@board -e 'probe oneshot { println(6 * 7) }'";
    const std::string pipeline = "{ until [ -e prompted ]; do sleep 0.1; done; " + typist +
                                 "; } | script -qec " + link::shell_word(run) + " /dev/null";
    return Job({"sh", "-c", pipeline}, {.environment = {"SHELL=/bin/sh"}, .folder = folder_.path()})
        .finish();
  }

  StandIns agents_;
  Scratch folder_;
  Variable path_{"PATH", folder_.path() + ":" + std::getenv("PATH")};
};

TEST_F(MockSsh, IsAskedForAShellWithNoTerminal) {
  ssh_does(R"(echo "$@" >arguments; exec sh)");
  agents_.visit("ssh://root@board:2222");
  EXPECT_THAT(file_text(folder_.path() + "/arguments"),
              AllOf(HasSubstr("-p 2222 -T "), testing::EndsWith(" -- root@board exec sh\n")));
}

TEST_F(MockSsh, EachFailureGetsItsCause) {
  const std::pair<std::string, const char*> cases[] = {
      {"root@board: Permission denied (publickey,password).", "the login was refused"},
      {"Host key verification failed.", "host key is unknown or has changed"},
      {"ssh: Could not resolve hostname board: Name or service not known", "host name is unknown"},
      {"ssh: connect to host board port 22: No route to host", "the board is unreachable"},
      {"This account is currently not available.", "ended before a shell answered"},
  };
  for (const auto& [complaint, cause] : cases) {
    ssh_does("echo '" + complaint + "' >&2; exit 255");
    EXPECT_THAT(agents_.refusal("root@board"), AllOf(HasSubstr(cause), HasSubstr(complaint)));
  }
}

TEST_F(MockSsh, ABusyServerIsTriedAgain) {
  ssh_does(R"([ -e tried ] && exec sh; touch tried
              echo 'kex_exchange_identification: Connection closed by remote host' >&2; exit 255)");
  EXPECT_THAT(agents_.visit("root@board").detail, HasSubstr("uploaded"));
}

TEST_F(MockSsh, OneThatIsMissingIsNamedWithItsPackage) {
  const Variable only("PATH", folder_.path());
  EXPECT_EQ(agents_.refusal("root@board"),
            "ssh is not installed\ninstall Debian's package openssh-client");
}

TEST_F(MockSsh, CanPromptForAPassword) {
  EXPECT_THAT(at_terminal("echo sesame"), Prints("42\r\n"));
}

TEST_F(MockSsh, CtrlCAtThePromptEndsTheRun) {
  const Outcome outcome = at_terminal(R"(printf '\003')");
  EXPECT_NE(outcome.status, 0);
  EXPECT_THAT(outcome.out, HasSubstr("interrupted"));
}

}  // namespace
}  // namespace boardtap::test
