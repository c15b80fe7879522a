// One thread, as ptrace and /proc show it.
#pragma once

#include <sys/ptrace.h>
#include <sys/types.h>

#include <csignal>
#include <cstdint>

#include "arch/native.h"

namespace boardtap::agent::patcher {

using arch::Word;

// A stop is its signal, and above that its event.
inline constexpr int kCallStop = SIGTRAP | 0x80;
inline constexpr int kInterruptStop = SIGTRAP | PTRACE_EVENT_STOP << 8;
constexpr int event_of(int stop) { return stop >> 8; }
constexpr int signal_of(int stop) { return stop < 0x80 ? stop : 0; }

// A thread's registers, as words of its pt_regs.
struct Registers {
  Word r[arch::kMaxRegisterWords];
  bool is_compat;

  const arch::Tracee& tracee() const { return arch::tracee(is_compat); }
  Word& sp() { return r[tracee().cpu.registers.sp]; }
  Word sp() const { return r[tracee().cpu.registers.sp]; }
  Word& pc() { return r[tracee().cpu.registers.pc]; }
  Word pc() const { return r[tracee().cpu.registers.pc]; }
  Word& status() { return r[tracee().cpu.registers.status]; }
  Word status() const { return r[tracee().cpu.registers.status]; }
  Word link() const { return r[tracee().cpu.registers.lr]; }
  // The rest speak of a system call.
  Word& number() { return r[tracee().cpu.system_call.number_register]; }
  Word number() const { return r[tracee().cpu.system_call.number_register]; }
  long result() const { return is_compat ? static_cast<int32_t>(r[0]) : static_cast<long>(r[0]); }
  Word call_size() const { return tracee().call_size(status()); }
  bool is_exit() const { return r[tracee().exit_register] == 1; }  // Only at a kCallStop.
};

long trace(int request, pid_t tid, uintptr_t address = 0, uintptr_t data = 0);
long trace(int request, pid_t tid, uintptr_t address, const void* data);
// Gives how many bytes of a set of registers, such as NT_PRSTATUS, it has copied.
size_t copy_registers(int request, pid_t tid, int set, void* bytes, size_t size);

// Both fail unless the thread is stopped.
bool get_registers(pid_t tid, Registers& registers);
bool set_registers(pid_t tid, const Registers& registers);

uint64_t signals_in(pid_t id, const char* name);  // A set, as in SigPnd.

bool has_ended(pid_t tid);

// 0 unless it is a real-time thread. 0 is the caller.
int priority_of(pid_t tid);
bool set_own_priority(int priority);
bool stay_on_cpu(uint32_t cpu);

}  // namespace boardtap::agent::patcher
