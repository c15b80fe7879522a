#include "agent/sources/patcher/new_thread.h"

#include <linux/futex.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <csignal>
#include <ctime>

namespace boardtap::agent::patcher {
namespace {

constexpr size_t kStackSize = 512 << 10;

struct Start {
  std::function<void()> work;
  sigset_t mask;
};

int begin(void* argument) {
  const Start& start = *static_cast<const Start*>(argument);
  ::sigprocmask(SIG_SETMASK, &start.mask, nullptr);
  start.work();
  return 0;
}

}  // namespace

void run_in_new_thread(std::function<void()> work) {
  static void* const stack =
      ::mmap(nullptr, kStackSize, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  Start start{std::move(work)};
  sigset_t all;
  ::sigfillset(&all);
  ::sigprocmask(SIG_SETMASK, &all, &start.mask);
  constexpr int kFlags = CLONE_VM | CLONE_THREAD | CLONE_SIGHAND | CLONE_FS | CLONE_FILES |
                         CLONE_PARENT_SETTID | CLONE_CHILD_CLEARTID;
  volatile pid_t running = 0;
  auto* word = const_cast<pid_t*>(&running);
  const pid_t tid = stack == MAP_FAILED ? -1
                                        : ::clone(begin, static_cast<char*>(stack) + kStackSize,
                                                  kFlags, &start, word, nullptr, word);
  if (tid < 0) ::_exit(1);
  while (running != 0) ::syscall(SYS_futex, word, FUTEX_WAIT, tid, nullptr);
  const timespec pause{0, 20'000};
  while (::syscall(SYS_tgkill, ::getpid(), tid, 0) == 0) ::nanosleep(&pause, nullptr);
  ::sigprocmask(SIG_SETMASK, &start.mask, nullptr);
}

}  // namespace boardtap::agent::patcher
