// Stops and resumes the threads of other processes with ptrace, each for a moment.
//
// The tracer may be killed between any two steps. So it sets no breakpoint, leaves each signal with
// the kernel until it passes it on, and changes a thread only in ways that the thread can undo.
// With a thread attached, a timer wakes it if it is stopped, and another kills it if it is stuck.
#pragma once

#include <sys/types.h>

#include <array>
#include <cstdint>
#include <functional>
#include <optional>
#include <vector>

#include "agent/core/signal_timer.h"
#include "agent/sources/patcher/job.h"
#include "agent/sources/patcher/ptrace.h"
#include "agent/sources/patcher/waits.h"
#include "base/result.h"

namespace boardtap::agent::patcher {

class Catchers;

inline constexpr const char* kDoesNotStop = "a thread of it does not stop";
inline constexpr int kSecondsUntilKilled = 5;

// Of a thread that is alive, and could not be attached to.
Error why_untraceable(pid_t tid);

class Tracer {
 public:
  struct Thread {
    pid_t tid = 0;
    pid_t pid = 0;
    int stop = 0;  // While it is known to be stopped.
    int priority = 0;
    int64_t stopped_at = 0;
    bool is_passive = false;  // It is attached, but nothing is wanted of it.
    bool is_kept = false;     // release() leaves it to next_stopped().
    bool is_held = false;     // It will not run before release(), though it may be in the kernel.
    bool has_called = false;  // Since it was held.
    std::optional<Sleep> sleep;
  };
  struct Stop {
    int64_t length = 0;
    pid_t tid = 0;
  };

  // SIGCHLD and kPoke are blocked from here on.
  Tracer();
  // They are served at every wait, and spare threads that are asleep a stop.
  void work_with(Catchers& catchers) { catchers_ = &catchers; }
  // Call it between any two slow steps, and at least once a second.
  void catch_up();

  // Pointers to threads last until the next call of anything else.
  Thread* find(pid_t tid);
  // Makes a thread stop soon, and keeps it attached. False if it cannot be traced.
  bool keep(pid_t pid, pid_t tid);
  // While one thread is traced, the kernel queues signals that its process ignores, and may end
  // another thread's wait with one. So the others are attached too, without a stop. Gives
  // whether that was needed.
  bool attach_siblings(pid_t pid, pid_t traced);
  bool has_only_passive() const;  // Whether it has passive threads, and no work to do.
  // Only the end of their tracer lets them go without a stop. So this runs `step` in a thread of
  // its own, and in a new one whenever no others are attached, until that gives false.
  void repeat(const std::function<bool()>& step);
  Thread* next_stopped();
  // By PTRACE_CONT, PTRACE_SYSCALL or PTRACE_DETACH.
  void resume(pid_t tid, int request);

  // These keep threads from running, even if they fail, until release().
  // Gives one that can call(): `wanted`, or with 0 the least disturbed, or at a later `turn`
  // another.
  Result<pid_t> hold_one(const PatchedProcess& process, pid_t wanted, int turn);
  // Holds all that run in the process's memory. Call keep_still() before each change to its code.
  // That may have to hold them anew, which holds() counts.
  Status hold(const PatchedProcess& process);
  Status keep_still(const PatchedProcess& process);
  uint32_t holds() const { return holds_; }
  void release();
  // Those that are stopped, and the stack pointers of those that are asleep.
  std::vector<pid_t> stopped() const;
  std::vector<Word> sleeping_stacks() const;

  // Has a held thread make a system call. None if a signal came first.
  std::optional<long> call(const PatchedProcess& process, pid_t tid, Word code, Word number,
                           const std::array<Word, 6>& arguments);
  // For as long as it is attached. False if the kernel cannot.
  static bool suspend_seccomp(pid_t tid);

  const Stop& longest_stop(bool of_real_time) const { return longest_[of_real_time ? 1 : 0]; }

 private:
  Thread* interrupt(pid_t pid, pid_t tid, const PatchedProcess* process);
  Status hold_threads(const PatchedProcess& process, const std::vector<uint32_t>& tids,
                      int64_t timeout);
  Status hold_all(const PatchedProcess& process, bool may_brake);
  Thread* poll_thread(pid_t tid);
  Thread* wait_for(pid_t tid, int64_t timeout, const PatchedProcess* if_blocked);
  bool halt(pid_t tid, int64_t timeout, const PatchedProcess* if_blocked);
  void forget(pid_t tid);
  void settle();
  void poll_passive();
  void finish_passive();
  void resume_call(pid_t tid);
  bool keeps_others_than(pid_t tid) const;

  Catchers* catchers_ = nullptr;
  std::vector<Thread> threads_;
  std::vector<uint32_t> ended_;  // Of the process that is held.
  std::vector<Word> sleepers_;   // The stack pointers of those that only the brake holds.
  uint32_t holds_ = 0;
  bool wants_brake_ = false;
  bool knows_sharers_ = false;
  SignalTimer revival_{SIGCONT};
  SignalTimer death_{SIGKILL};
  int64_t armed_at_ = 0;
  Stop longest_[2];
};

}  // namespace boardtap::agent::patcher
