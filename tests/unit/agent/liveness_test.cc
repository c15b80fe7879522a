#include "agent/core/liveness.h"

#include <gmock/gmock.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <filesystem>

#include "agent/core/workspace.h"
#include "agent/run/watchdog.h"
#include "base/file.h"

namespace boardtap::agent {
namespace {

TEST(WriteAll, FailsOnAFileThatTakesNoBytes) {
  const auto write_to_such_a_file = [] {
    // Each write() then returns 0.
    sock_filter code[] = {BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
                          BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_write, 0, 1),
                          BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO),
                          BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)};
    const sock_fprog filter{std::size(code), code};
    ::alarm(60);
    ::prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
    ::prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter);
    ::_exit(write_all(STDERR_FILENO, " ") ? 0 : errno);
  };
  EXPECT_EXIT(write_to_such_a_file(), testing::ExitedWithCode(EIO), "");
}

TEST(CallWithTimeout, ServesTheLinkAndWaitsOnlyForAWorkerThatGetsOn) {
  Heartbeat worker;
  int services = 0;
  worker.adopt();
  set_link_service([&] {
    if (++services == 2) Heartbeat().adopt();  // From here on nothing beats the worker's.
  });
  EXPECT_EQ(call_with_timeout(2, ::pause, &worker), -1);
  EXPECT_EQ(errno, ETIMEDOUT);
  EXPECT_EQ(services, 5);
  set_link_service({});
}

// A stand-in for the agent, whose link the test holds.
class WatchdogTest : public testing::Test {
 protected:
  void SetUp() override { ASSERT_NE(::mkdtemp(parent_.data()), nullptr); }
  void TearDown() override { std::filesystem::remove_all(parent_); }

  void start(void (*behave)()) {
    int link[2];
    int ready[2];
    ASSERT_EQ(::pipe(link) + ::pipe(ready), 0);
    agent_ = ::fork();
    if (agent_ == 0) {
      ::close(link[1]);
      {
        const Watchdog watchdog(link[0], parent_, 2);
        Workspace workspace(parent_);
        (void)workspace.create();
        ::close(ready[1]);
        behave();
      }
      ::_exit(0);
    }
    link_.reset(link[1]);
    for (const int end : {link[0], ready[1]}) ::close(end);
    (void)read_all(Fd(ready[0]).get(), 1);
  }

  bool is_swept() const {
    for (int looks = 0; looks < 3000 && !std::filesystem::is_empty(parent_); looks++) {
      ::poll(nullptr, 0, 10);
    }
    return std::filesystem::is_empty(parent_);
  }

  std::string parent_ = testing::TempDir() + "watchdog-XXXXXX";
  pid_t agent_ = 0;
  Fd link_;
};

TEST_F(WatchdogTest, WakesAStoppedAgentWhenTheLinkClosesAndLetsItTakeItsTime) {
  start([] {
    ::raise(SIGSTOP);
    for (int step = 0; step < 35; step++, keep_alive()) ::poll(nullptr, 0, 100);
  });
  EXPECT_EQ(wait_for_child(agent_, WUNTRACED), W_STOPCODE(SIGSTOP));
  link_.reset();
  EXPECT_EQ(wait_for_child(agent_), 0);
}

TEST_F(WatchdogTest, KillsAStuckAgentAndRemovesItsDirectory) {
  start([] { ::pause(); });
  EXPECT_FALSE(std::filesystem::is_empty(parent_));
  link_.reset();
  EXPECT_EQ(wait_for_child(agent_), SIGKILL);
  EXPECT_TRUE(is_swept());
}

}  // namespace
}  // namespace boardtap::agent
