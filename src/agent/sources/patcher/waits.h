// Keeps a stop from changing what a thread's system call does.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <optional>

#include "agent/sources/patcher/calls.h"
#include "agent/sources/patcher/job.h"

namespace boardtap::agent::patcher {

// The system call that a thread is asleep in.
struct Sleep {
  std::optional<Call> call;  // Older 32-bit kernels do not say which.
  Word arguments[6] = {};
  Word sp = 0;
  Word pc = 0;
  int64_t since = 0;  // From asleep_since().

  bool may_be(Call::Trait trait) const { return !call || call->is(trait); }
};

// Ask before the run's own probes on system calls change the answer.
bool shows_call_numbers();
std::optional<Sleep> sleep_of(pid_t tid, const PatchedProcess& process);
// On the monotonic clock. 0 if the kernel does not tell.
int64_t asleep_since(pid_t tid);

// True of 0, which is no signal.
bool is_ignored(pid_t tid, int signal);

// At each stop. A wait that it has failed starts again, with what is left of its timeout, and a
// transfer that it has cut short goes on. `sleep` is from just before the thread was interrupted.
void hide_stop(pid_t tid, int stop, const std::optional<Sleep>& sleep);
// After a detour, the kernel no longer knows what it was to do with the thread's own call. Gives
// false if the thread must enter that again before it takes a signal that is due.
bool resume_wait(pid_t tid, const std::optional<Sleep>& sleep);

}  // namespace boardtap::agent::patcher
