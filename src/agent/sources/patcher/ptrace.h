// One thread, as ptrace and /proc show it.
#pragma once

#include <sys/ptrace.h>
#include <sys/types.h>

#include <csignal>
#include <cstdint>
#include <string>

namespace boardtap::agent::patch {

// An address of the board's. The agent has its kernel's word size.
using Word = unsigned long;
// A wide thread runs AArch64 code. The agent of a 32-bit kernel is built without what they need.
inline constexpr bool kHasWideThreads = sizeof(Word) == 8;

// A stop is its signal, and above that its event.
inline constexpr int kCallStop = SIGTRAP | 0x80;
inline constexpr int kInterruptStop = SIGTRAP | PTRACE_EVENT_STOP << 8;
constexpr int event_of(int stop) { return stop >> 8; }
constexpr int signal_of(int stop) { return stop < 0x80 ? stop : 0; }

inline constexpr uint32_t kThumbState = 0x20;
inline constexpr uint32_t kIfThenState = 0x0600fc00;

struct Registers {
  Word r[31];  // A 32-bit thread has r0 to r14, less r13.
  Word sp;
  Word pc;
  Word status;
  Word first_argument;  // Of the system call that a 32-bit thread is in, or else UINT32_MAX.
  bool wide;

  bool is_wide() const { return kHasWideThreads && wide; }
  bool is_thumb() const { return !is_wide() && (status & kThumbState) != 0; }
  Word link() const { return r[is_wide() ? 30 : 14]; }
  // The rest speak of a system call.
  Word& number() { return r[is_wide() ? 8 : 7]; }
  Word number() const { return r[is_wide() ? 8 : 7]; }
  long result() const { return is_wide() ? static_cast<long>(r[0]) : static_cast<int32_t>(r[0]); }
  Word call_size() const { return is_thumb() ? 2 : 4; }
  bool is_exit() const { return r[is_wide() ? 7 : 12] == 1; }  // Only at a kCallStop.
};

long trace(int request, pid_t tid, uintptr_t address = 0, uintptr_t data = 0);
long trace(int request, pid_t tid, uintptr_t address, const void* data);
// Gives how many bytes of a set of registers, such as NT_PRSTATUS, it has copied.
size_t copy_registers(int request, pid_t tid, int set, void* bytes, size_t size);

// Both fail unless the thread is stopped.
bool get_registers(pid_t tid, Registers& registers);
bool set_registers(pid_t tid, const Registers& registers);

std::string in_proc(pid_t id, const char* name);
// The text of that file. Empty if there is none.
std::string read_proc(pid_t id, const char* name);
// What follows "NAME:\t" in /proc/ID/status. Empty if there is no such line or thread.
std::string status_of(pid_t id, const char* name);
uint32_t status_number(pid_t id, const char* name);
uint64_t signals_in(pid_t id, const char* name);  // A set, as in SigPnd.
// A field of /proc/ID/stat, numbered as in proc(5), from the 4th on.
int64_t stat_field(pid_t id, int number);
bool has_ended(pid_t tid);

// 0 unless it is a real-time thread. 0 is the caller.
int priority_of(pid_t tid);
bool set_own_priority(int priority);
bool stay_on_cpu(uint32_t cpu);

}  // namespace boardtap::agent::patch
