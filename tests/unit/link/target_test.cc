// How targets are spelt. Nothing here connects.
#include <gmock/gmock.h>

#include "base/failure.h"
#include "link/emulated/emulator.h"
#include "link/ssh.h"
#include "source_root.h"

namespace boardtap::link {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::ThrowsMessage;

BoardSpec spec(const std::string& text) {
  return parse_board_spec(text, {.boards = BOARDTAP_ROOT "/boards"});
}

TEST(SshTarget, APlainOneGoesToSshAsItIs) {
  for (const char* text : {"board", "root@board.example", "me@work@board", "root@fe80::1%eth0"}) {
    EXPECT_EQ(parse_ssh_destination(text).destination, text);
    EXPECT_THAT(parse_ssh_destination(text).flags, IsEmpty());
  }
}

TEST(SshTarget, AUrlMayHaveAPort) {
  EXPECT_EQ(parse_ssh_url("root@board:2222/").destination, "root@board");
  EXPECT_THAT(parse_ssh_url("root@board:2222").flags, ElementsAre("-p", "2222"));
  EXPECT_THAT(parse_ssh_url("board").flags, IsEmpty());
  EXPECT_EQ(parse_ssh_url("root@[::1]:22").destination, "root@::1");
  EXPECT_EQ(parse_ssh_url("[::1]").destination, "::1");
}

TEST(SshTarget, ABadOneIsRefusedWithItsReason) {
  const std::pair<const char*, const char*> plain[] = {
      {"", "names no host"},
      {"root@", "names no host"},
      {"@board", "no user"},
      {"-oProxyCommand=true", "cannot start with '-'"},
      {"root@-v", "cannot start with '-'"},
      {"root@board:22", "a port is given as ssh://root@board:22"},
      {"telnet:board", "'telnet:' is not a way"},
      {"a b", "not the name of a host"},
      {"$(true)", "not the name of a host"},
      {"a\x1b", "'a\\x1b'"},
  };
  for (const auto& each : plain) {
    EXPECT_THAT([&] { parse_ssh_destination(each.first); },
                ThrowsMessage<Failure>(HasSubstr(each.second)));
  }
  const std::pair<const char*, const char*> urls[] = {
      {"", "names no host"},        {"board:", "a port is a number"},
      {"board:65536", "a port is"}, {"::1", "in brackets"},
      {"-v:22", "start with '-'"},  {"board/path", "not the name of a host"},
  };
  for (const auto& each : urls) {
    EXPECT_THAT([&] { parse_ssh_url(each.first); }, ThrowsMessage<Failure>(HasSubstr(each.second)));
  }
}

TEST(SshTarget, TheCommandHasKeepAlivesAndEndsItsOptions) {
  EXPECT_THAT(ssh_command(parse_ssh_url("root@board:7"), "true").words,
              ElementsAre("ssh", "-p", "7", "-oServerAliveInterval=5", "-oServerAliveCountMax=5",
                          "--", "root@board", "true"));
}

TEST(BoardTarget, HasOptions) {
  EXPECT_EQ(spec("armv7").cpus, 2);
  EXPECT_EQ(spec("arm64,cpus=4").cpus, 4);
  EXPECT_EQ(spec("arm64,parallel").text(), "arm64,cpus=2,parallel");
  EXPECT_TRUE(spec("arm64,icount").icount);
  EXPECT_EQ(spec("arm64,icount").cpus, 1);
  EXPECT_EQ(spec("arm64,icount,cpus=1").text(), "arm64,icount");
}

TEST(BoardTarget, TakesARunningBoardUnlessItsOptionsDiffer) {
  EXPECT_TRUE(spec("armv7").accepts(spec("armv7,cpus=4").text()));
  EXPECT_TRUE(spec("armv7,cpus=2").accepts(spec("armv7").text()));
  EXPECT_FALSE(spec("armv7,cpus=4").accepts(spec("armv7").text()));
  EXPECT_FALSE(spec("armv7,parallel").accepts(spec("armv7").text()));
  EXPECT_FALSE(spec("armv7,icount").accepts(spec("armv7,cpus=1").text()));
}

TEST(BoardTarget, ABadOneIsRefusedWithItsReason) {
  const std::pair<const char*, const char*> cases[] = {
      {"", "no emulated board ''"},           {"common/recipe", "no emulated board"},
      {"armv7,", "unknown board option ''"},  {"armv7,cpu=2", "unknown board option 'cpu=2'"},
      {"armv7,cpus=0", "bad board option"},   {"armv7,cpus=9", "bad board option"},
      {"armv7,icount,cpus=2", "has one CPU"}, {"armv7,icount,parallel", "has one CPU"},
  };
  for (const auto& each : cases) {
    EXPECT_THAT([&] { spec(each.first); }, ThrowsMessage<Failure>(HasSubstr(each.second)));
  }
}

}  // namespace
}  // namespace boardtap::link
