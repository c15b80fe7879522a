// Stops and resumes the threads of other processes with ptrace.
//
// The tracer may be killed between any two steps. So it sets no breakpoint, leaves each signal with
// the kernel until it passes it on, and changes a thread only in ways that the thread can undo.
#pragma once

#include <sys/types.h>

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/result.h"

namespace boardtap::agent::patch {

class Process;

// Of a 32-bit thread, on either kernel.
struct Registers {
  uint32_t r[13];
  uint32_t sp;
  uint32_t lr;
  uint32_t pc;
  uint32_t cpsr;
  uint32_t first_argument;  // Of the system call that it is in.
};

inline constexpr uint32_t kThumbState = 0x20;
inline constexpr uint32_t kIfThenState = 0x0600fc00;

// False for a 64-bit thread, and for one that is not stopped.
bool get_registers(pid_t tid, Registers& registers);
bool set_registers(pid_t tid, Registers registers);
// Of a thread that has stopped in a fork.
pid_t new_child_of(pid_t tid);

// What follows "NAME:\t" in /proc/ID/status. Empty if there is no such line or thread.
std::string status_of(pid_t id, const char* name);
uint32_t status_number(pid_t id, const char* name);

// Tracer::hold() has waited long for that, so it is not worth trying again.
inline constexpr const char* kDoesNotStop = "a thread of it does not stop";

class Tracer {
 public:
  struct Thread {
    pid_t tid = 0;
    pid_t pid = 0;
    int stop = 0;             // The signal and the event, while it is known to be stopped.
    int steps = 0;            // It stops at so many more entries and exits of system calls.
    bool is_new = false;      // Its process has not been looked at since it was attached.
    bool is_held = false;     // It will not run before release(), though it may be in the kernel.
    bool has_called = false;  // Since it was held.
    uint32_t blocked_sp = 0;  // If it is held and has not stopped.
    uint32_t opens = 0;       // Opens::count() when its process was last known to lack no patch.
  };

  // SIGCHLD is blocked from here on.
  Tracer();

  // Whether threads stay attached, along with all that they start. If not, each is let go when it
  // has no steps left.
  bool follows = false;
  bool sees_exits = false;  // Whether a thread stops as it ends, while it still has its memory.

  std::vector<Thread>& threads() { return threads_; }
  // Pointers to threads last until the next call of one of these.
  Thread* find(pid_t tid);
  // Makes a thread stop soon. Null if it cannot be traced.
  Thread* interrupt(pid_t pid, pid_t tid);
  Thread* next_stopped();
  void resume(pid_t tid);

  // Keeps every thread of a process from running, even if it fails, until release().
  Status hold(pid_t pid);
  void release();

  // Has a held thread make a system call. None if a signal came first.
  std::optional<uint32_t> call(const Process& process, pid_t tid, uint32_t cave, uint32_t number,
                               const std::array<uint32_t, 6>& arguments);
  static constexpr uint32_t kCaveSize = 44;

 private:
  Thread* look(pid_t tid);
  Thread* wait_for(pid_t tid, bool may_be_blocked);
  bool halt(pid_t tid, bool may_be_blocked);
  void go_on(Thread& thread, int request);
  void forget(pid_t tid);

  std::vector<Thread> threads_;
};

}  // namespace boardtap::agent::patch
