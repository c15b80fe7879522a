#include "agent/core/liveness.h"

#include <sys/mman.h>
#include <sys/time.h>
#include <sys/wait.h>

#include <cerrno>
#include <csignal>
#include <utility>

namespace boardtap::agent {
namespace {

// A process that is stuck in the kernel does not die even of SIGKILL.
constexpr int kSecondsToDie = 2;

volatile uint32_t unwatched_count = 0;
volatile uint32_t* own_count = &unwatched_count;
std::function<void()> link_service;

// Interrupts a system call once a second. No other signal that the agent catches does that.
long call_with_ticks(const std::function<long()>& call) {
  struct sigaction action {};
  action.sa_handler = [](int) {};
  ::sigaction(SIGALRM, &action, nullptr);
  const itimerval each_second{{1, 0}, {1, 0}};
  const itimerval never{};
  ::setitimer(ITIMER_REAL, &each_second, nullptr);
  const long result = call();
  const int saved = errno;
  ::setitimer(ITIMER_REAL, &never, nullptr);
  errno = saved;
  return result;
}

}  // namespace

void keep_alive() {
  const int saved = errno;
  Heartbeat::beat();
  if (link_service) link_service();
  errno = saved;
}

void set_link_service(std::function<void()> service) { link_service = std::move(service); }

Heartbeat::Heartbeat() {
  void* shared =
      ::mmap(nullptr, sizeof *count_, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  count_ = shared != MAP_FAILED ? static_cast<uint32_t*>(shared) : &unwatched_count;
}

Heartbeat::~Heartbeat() {
  if (own_count == count_) own_count = &unwatched_count;
  if (count_ != &unwatched_count) ::munmap(const_cast<uint32_t*>(count_), sizeof *count_);
}

void Heartbeat::adopt() { own_count = count_; }

void Heartbeat::beat() { *own_count = *own_count + 1; }

bool Heartbeat::has_beaten() {
  const uint32_t now = *count_;
  return std::exchange(seen_, now) != now;
}

// It counts ticks and does not read the clock, which may leap.
long call_with_timeout(int seconds, const std::function<long()>& call, Heartbeat* worker) {
  for (int waited = 0; waited < seconds; keep_alive()) {
    if (const long result = call_with_ticks(call); result >= 0 || errno != EINTR) return result;
    waited = worker != nullptr && worker->has_beaten() ? 0 : waited + 1;
  }
  errno = ETIMEDOUT;
  return -1;
}

std::optional<int> wait_for_child(pid_t child, int options, Heartbeat* worker) {
  int status = 0;
  const auto wait = [&] { return ::waitpid(child, &status, options); };
  if (call_with_timeout(kChildTimeoutSeconds, wait, worker) == child) return status;
  if (errno == ETIMEDOUT) kill_child(child);
  return std::nullopt;
}

void kill_child(pid_t child) {
  ::kill(child, SIGKILL);
  call_with_timeout(kSecondsToDie, [&] { return ::waitpid(child, nullptr, 0); });
}

}  // namespace boardtap::agent
