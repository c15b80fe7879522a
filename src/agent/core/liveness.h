// Showing that slow work is getting on, and putting a time limit on calls that block.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <functional>
#include <optional>

namespace boardtap::agent {

// Call it at each step of work that may last for seconds, but only in a loop that is sure to end.
// It beats this process's Heartbeat and, five times a second, answers the host. An agent that does
// neither is taken to be stuck.
void keep_alive();
// What keep_alive() calls to answer the host. Empty for nothing.
void set_link_service(std::function<void()> service);

// A count that one process raises and another watches. Make it before the fork.
class Heartbeat {
 public:
  Heartbeat();
  Heartbeat(const Heartbeat&) = delete;
  Heartbeat& operator=(const Heartbeat&) = delete;
  ~Heartbeat();

  // Makes it the one that this process beats.
  void adopt();
  static void beat();
  // Since the last call.
  bool has_beaten();

 private:
  volatile uint32_t* count_;
  uint32_t seen_ = 0;
};

// Makes a system call that blocks, and keeps the agent alive meanwhile. It fails with ETIMEDOUT
// after `seconds`, which start again whenever `worker` beats.
long call_with_timeout(int seconds, const std::function<long()>& call, Heartbeat* worker = nullptr);

// How long a helper process may take over one step.
inline constexpr int kChildTimeoutSeconds = 30;

// The status that waitpid() gives with `options`. A child that takes too long is killed, and has
// none.
std::optional<int> wait_for_child(pid_t child, int options = 0, Heartbeat* worker = nullptr);
void kill_child(pid_t child);

}  // namespace boardtap::agent
