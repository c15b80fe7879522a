#include "agent/sources/patcher/ptrace.h"

#include <elf.h>
#include <sched.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>

#include "linux/proc.h"

namespace boardtap::agent::patcher {
long trace(int request, pid_t tid, uintptr_t address, uintptr_t data) {
  return ::syscall(SYS_ptrace, request, tid, address, data);
}

long trace(int request, pid_t tid, uintptr_t address, const void* data) {
  return trace(request, tid, address, reinterpret_cast<uintptr_t>(data));
}

size_t copy_registers(int request, pid_t tid, int set, void* bytes, size_t size) {
  iovec buffer{bytes, size};
  return trace(request, tid, static_cast<uintptr_t>(set), &buffer) == 0 ? buffer.iov_len : 0;
}

// The size of the set tells a compat thread.
bool get_registers(pid_t tid, Registers& registers) {
  const auto size_of = [](const arch::Tracee& each) {
    return size_t{each.register_words} * each.cpu.word_size;
  };
  char bytes[sizeof registers.r] = {};
  const size_t size = copy_registers(PTRACE_GETREGSET, tid, NT_PRSTATUS, bytes, sizeof bytes);
  registers = {.is_compat = size != size_of(arch::tracee(false))};
  const arch::Tracee& tracee = registers.tracee();
  for (size_t i = 0; i < tracee.register_words; i++) {
    std::memcpy(&registers.r[i], &bytes[i * tracee.cpu.word_size], tracee.cpu.word_size);
  }
  return size == size_of(tracee);
}

bool set_registers(pid_t tid, const Registers& registers) {
  const arch::Tracee& tracee = registers.tracee();
  char bytes[sizeof registers.r];
  size_t size = 0;
  for (size_t i = 0; i < tracee.register_words; i++, size += tracee.cpu.word_size) {
    std::memcpy(&bytes[size], &registers.r[i], tracee.cpu.word_size);
  }
  return copy_registers(PTRACE_SETREGSET, tid, NT_PRSTATUS, bytes, size) != 0;
}

uint64_t signals_in(pid_t id, const char* name) { return linux::status_number(id, name, 16); }

bool has_ended(pid_t tid) {
  const std::string state = linux::status_text(tid, "State");
  return state.empty() || state[0] == 'Z' || state[0] == 'X';
}

int priority_of(pid_t tid) {
  sched_param its{};
  return ::sched_getparam(tid, &its) == 0 ? its.sched_priority : 0;
}

bool set_own_priority(int priority) {
  const sched_param wanted{std::min(priority, ::sched_get_priority_max(SCHED_FIFO))};
  return ::sched_setscheduler(0, priority != 0 ? SCHED_FIFO : SCHED_OTHER, &wanted) == 0;
}

bool stay_on_cpu(uint32_t cpu) {
  cpu_set_t only{};
  CPU_SET(cpu, &only);
  return ::sched_setaffinity(0, sizeof only, &only) == 0;
}

}  // namespace boardtap::agent::patcher
