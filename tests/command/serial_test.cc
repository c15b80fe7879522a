// Finding the shell on a console, with this machine's shells playing the board on a sound line.
#include <filesystem>

#include "link/text.h"
#include "support/serial_line.h"

namespace boardtap::test {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::Not;

constexpr char kScript[] = "probe oneshot { println(6 * 7) }";

class Console : public testing::TestWithParam<std::string> {
 protected:
  SerialLine line_to(const std::string& commands) const {
    return SerialLine({"4000000", "0", "0", "-c",
                       "export TMPDIR=" + link::shell_word(board_.path()) +
                           "; export HOME=$TMPDIR PS1='board$ '; cd\n" + commands});
  }

  // It notes each login and logout in the file "log".
  SerialLine line_to_login() const {
    return line_to(R"(while printf 'board login: ' && read -r name; do
        [ -n "$name" ] || continue
        stty -echo; printf 'Password: '; IFS= read -r password; stty echo
        [ "$name:$password" = 'pi:a $b'"'" ] || { printf '\nLogin incorrect\n'; continue; }
        echo in >>log; printf '\nLast login: never\n# $ > a banner\n'
        busybox ash -i; echo out >>log
      done)");
  }

  Scratch board_;
};

INSTANTIATE_TEST_SUITE_P(, Console, testing::Values("dash -i", "bash --norc -i", "busybox ash -i"));

TEST_P(Console, AShellThatIsOpenIsUsedAndLeftAsItWas) {
  const SerialLine line = line_to("exec " + GetParam());
  line.type("c=mine; alias ls=false rm=false; mode=$(stty -g); echo $((1 + 1))!\r", "2!");
  line.type("half a comm", "half a comm");
  const Outcome first = run_script(line.target(), kScript, {"-v"});
  EXPECT_THAT(first, Prints("42\n"));
  EXPECT_THAT(first.err, AllOf(HasSubstr("typing in the relay"), HasSubstr("uploaded the agent")));
  const Outcome second = run_script(line.target(), kScript, {"-v"});
  EXPECT_THAT(second, Prints("42\n"));
  EXPECT_THAT(second.err, AllOf(Not(HasSubstr("typing in")), HasSubstr("reusing the agent")));
  EXPECT_THAT(line.type("[ $mode = $(stty -g) ] && echo $c $PWD $((2 + 2))!\r", "4!"),
              HasSubstr("mine " + board_.path() + " 4!"));
}

using Login = Console;

TEST_F(Login, TakesThePasswordFromTheEnvironmentAndEndsWithTheRun) {
  const SerialLine line = line_to_login();
  EXPECT_THAT(
      run_script(line.target("pi"), kScript, {}, {.environment = {"BOARDTAP_PASSWORD=a $b'"}}),
      Prints("42\n"));
  EXPECT_THAT(line.type("\r", "login: "), HasSubstr("login: "));
  EXPECT_EQ(file_text(board_.path() + "/log"), "in\nout\n");
}

TEST_F(Login, AsksForThePasswordAtATerminalAndDoesNotShowIt) {
  const SerialLine line = line_to_login();
  const SerialLine terminal =
      line_to("read -r go; " + link::shell_word(build_path("boardtap")) + " run -t " +
              line.target("pi") + " -e '" + kScript + "'; echo $?!; sleep 600");
  EXPECT_THAT(terminal.type("\r", "115200: "), HasSubstr("Password for pi on serial:"));
  EXPECT_THAT(terminal.type("a $b'\r", "!"),
              AllOf(HasSubstr("42\r\n"), HasSubstr("0!"), Not(HasSubstr("a $b"))));
}

TEST_F(Login, WithNoPasswordOrAWrongOneIsRefused) {
  const SerialLine line = line_to_login();
  EXPECT_THAT(run_script(line.target("pi"), kScript), FailsWith("put it in BOARDTAP_PASSWORD"));
  const Outcome wrong =
      run_script(line.target("pi"), kScript, {}, {.environment = {"BOARDTAP_PASSWORD=secret"}});
  EXPECT_THAT(wrong, FailsWith("refused the login of pi"));
  EXPECT_THAT(wrong.err, Not(HasSubstr("secret")));
  EXPECT_FALSE(std::filesystem::exists(board_.path() + "/log"));
}

TEST(Password, IsKeptFromTheProgramsThatBoardtapStarts) {
  EXPECT_THAT(run_script("local", "probe begin {}", {"-c", "echo ${BOARDTAP_PASSWORD-none}"},
                         {.environment = {"BOARDTAP_PASSWORD=secret"}}),
              Prints("none\n"));
}

TEST_F(Login, ThatEndsWhileThePasswordIsTypedDoesNotGetItAsAName) {
  const std::string go = link::shell_word(board_.path() + "/go");
  const SerialLine line = line_to(R"(read -r enter; printf 'login: '; read -r name
      printf 'Password: '; until [ -e )" +
                                  go + R"( ]; do sleep 0.1; done; printf '\nlogin: '; rm )" + go +
                                  R"(; read -r name; echo "[$name]" >)" + go + ".name; sleep 600");
  const SerialLine terminal = line_to("read -r go; " + link::shell_word(build_path("boardtap")) +
                                      " run -t " + line.target("pi") + " -e '" + kScript + "'");
  ASSERT_THAT(terminal.type("\r", "115200: "), HasSubstr("Password for pi on serial:"));
  const auto shell = [&](const std::string& code) {
    return Job({"sh", "-c", code}, {.folder = board_.path()}).finish();
  };
  shell("touch go; while [ -e go ]; do sleep 0.1; done; sleep 1");
  terminal.type("secret\r", "\n");
  EXPECT_THAT(shell("until [ -s go.name ]; do sleep 0.1; done; cat go.name"), Prints("[]\n"));
}

TEST_F(Login, ARequestForANewPasswordIsNotAnswered) {
  const SerialLine line = line_to(R"(read -r enter; printf 'login: '; read -r name
      printf 'New password: '; read -r password; echo "got $password!"; sleep 600)");
  EXPECT_THAT(run_script(line.target(), kScript, {}, {.environment = {"BOARDTAP_PASSWORD=secret"}}),
              FailsWith("is asking for a password to be changed"));
  EXPECT_THAT(line.type("mine\r", "!"), HasSubstr("got mine!"));
}

TEST_F(Login, AProgramThatHasTheConsoleIsShownAndNotInterrupted) {
  const SerialLine line = line_to(R"(while read -r order; do printf 'unknown order\n> '; done)");
  EXPECT_THAT(
      run_script(line.target(), kScript, {}, {.environment = {"BOARDTAP_CONNECT_TIMEOUT=5"}}),
      AllOf(FailsWith("no answer from a shell on serial:"),
            FailsWith("it printed: unknown order")));
  EXPECT_THAT(line.type("\r", "unknown order"), HasSubstr("unknown order"));
}

TEST_F(Login, AQuestionThatHasLostItsBracketIsCalledOff) {
  const SerialLine line = line_to(R"(trap 'trap "" INT; sleep 0.2; trap - INT; exec dash -i' INT
      read -r enter; printf 'board$ '; while :; do read -r more; printf '> '; done)");
  EXPECT_THAT(run_script(line.target(), kScript), Prints("42\n"));
}

TEST_F(Login, KernelMessagesDoNotUseUpTheTimeForAskingAgain) {
  const SerialLine line = line_to(R"(
      while [ ! -e found ] && echo '[    1.000000] a message'; do sleep 0.2; done &
      for lost in $(seq 8); do read -r line; printf 'board$ '; done; : >found; exec dash -i)");
  EXPECT_THAT(run_script(line.target(), kScript), Prints("42\n"));
}

TEST_F(Login, BadTargetsAreNamed) {
  const std::pair<std::string, std::string> cases[] = {
      {"serial:", "names no device"},
      {"serial:/dev/null", "is not a serial device"},
      {"serial:/dev/null,12345", "the speed must be a standard one"},
      {"serial:@/dev/null", "no user's name"},
      {"serial:" + board_.path() + "/tty@1,9600", "cannot open " + board_.path() + "/tty@1:"}};
  for (const auto& [target, message] : cases)
    EXPECT_THAT(run_script(target, kScript), FailsWith(message));
  const Outcome with_password = run_script("serial:pi:secret@/dev/null", kScript);
  EXPECT_THAT(with_password, FailsWith("a password goes in BOARDTAP_PASSWORD"));
  EXPECT_THAT(with_password.err, Not(HasSubstr("secret")));
}

}  // namespace
}  // namespace boardtap::test
