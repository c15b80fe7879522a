// What the agent must know of a CPU to steer one of its threads by ptrace, and to patch its code.
#pragma once

#include <cstdint>
#include <span>
#include <string>

#include "arch/cpu.h"

namespace boardtap::arch {

// An address or a register of the board's. The agent has its kernel's word size.
using Word = unsigned long;

inline constexpr uint32_t kMaxRegisterWords = 34;

// The system calls that the patcher knows. Those that it treats alike, such as accept and accept4,
// or futex and futex_time64, share a name. A name that ends in 64 takes a time of 64 bits.
enum class Syscall : uint8_t {
  // clang-format off
  Unknown, EpollWait, EpollPwait, EpollPwait2, Sigtimedwait, Sigtimedwait64, Semop, Semtimedop,
  Semtimedop64, IoGetevents, IoUringEnter, Ioctl, Connect, Accept, Sendto, Sendmsg, Sendmmsg,
  Recvfrom, Recvmsg, Read, Readv, Write, Writev, Pwritev2, Sendfile, Splice, Pause, Select, Poll,
  Nanosleep, ClockNanosleep, Futex, Pselect, Ppoll, Sigsuspend, Clone, Mmap, Mprotect, Munmap,
  Close, Open, Pread, Stat, Access, Readlink, Brk, Uname, Getcwd, Fcntl, SetTidAddress, SetTls,
  RestartSyscall, Sigreturn
  // clang-format on
};

struct SyscallNumber {
  Syscall name : 8;
  uint32_t number : 24;
};

// What a thread is to go back to, after a system call that the agent has had it make.
struct DetourReturn {
  const Word* registers;
  bool adds;  // A result above 0 is added to the first of those.
  const uint64_t*
      mask;  // The signals to block. Null leaves them, but not with `returns_by_signal`.
  const uint64_t* floats;  // With `returns_by_signal`: the register set NT_PRFPREG.
};

struct Tracee {
  const Architecture& cpu;

  uint32_t register_words;  // How many words of pt_regs the set NT_PRSTATUS has.
  uint32_t exit_register;   // At the stop of a system call: 0 at its entry, and 1 at its exit.
  int call_number_set;      // The register set with a call's number, if shows_first_argument() is
                            // false.
  int vector_set;           // A register set that a system call clears, or 0.
  std::span<const SyscallNumber> syscalls;  // Where a name has several, the agent calls the first.
  // `code` is the four bytes from the instruction on.
  bool (*is_call)(uint32_t code, Word status);
  bool (*ends_with_call)(uint32_t code);
  Word (*call_size)(Word status);

  // A signal frame has the registers from sp to pc, this many bytes below the stack pointer.
  uint32_t nearest_signal_frame;
  uint32_t farthest_signal_frame;
  bool shows_sigreturn;  // In /proc/ID/syscall, once that has brought the registers back.

  // It makes a system call, and then takes the thread back by the frame on its stack.
  std::span<const uint32_t> detour_code;
  bool returns_by_signal;  // That is a signal frame, which is large.
  // Gives the frame, and lowers the stack pointer in `registers` to it. Empty if there is no way
  // back.
  std::string (*push_detour_frame)(const DetourReturn& back, Word* registers);

  uint32_t (*branch)(uint32_t from,
                     uint32_t to);  // `from` may have bit 0 set, as in code_address().
  uint32_t branch_reach;  // 0 if a stub that is within `stub_reach` can make all of its branches.
  uint32_t stub_reach;    // From its patches.
  uint32_t stub_slot_size;
  int64_t highest_address;
  bool patches_atomically;  // One write changes one instruction, so no thread need be stopped.
  // Whether a thread with that status may be between two instructions that one branch replaces. If
  // so, it changes the status to that for going on in the stub.
  bool (*leave_middle)(Word& status);
  // Without uprobes, a stub has the first of these where it enters the kernel, or the second if
  // silenced.
  uint32_t trap_instruction;
  uint32_t nop_instruction;

  constexpr Word as_word(Word value) const {
    return static_cast<Word>(value & word_mask(cpu.word_size));
  }
  // Whether ptrace has the first argument of a system call, once the result has replaced it.
  constexpr bool shows_first_argument() const {
    return cpu.system_call.saved_first_argument < register_words;
  }
  constexpr Syscall syscall_numbered(Word number) const {
    for (const SyscallNumber each : syscalls) {
      if (each.number == number) return each.name;
    }
    return Syscall::Unknown;
  }
  constexpr Word number_of(Syscall name) const {
    for (const SyscallNumber each : syscalls) {
      if (each.name == name) return each.number;
    }
    return ~Word{0};
  }
};

}  // namespace boardtap::arch
