// How the agent steers and patches a thread that runs 32-bit ARM or Thumb code.
#pragma once

#include <algorithm>
#include <cstring>

#include "arch/arm/cpu.h"
#include "arch/arm/decode.h"
#include "arch/tracee.h"

namespace boardtap::arch::arm {

// Bits of the cpsr.
inline constexpr Word kModeMask = 0x1f;
inline constexpr Word kUserMode = 0x10;
inline constexpr Word kThumbState = 0x20;
inline constexpr Word kBigEndianState = 0x200;
inline constexpr Word kIfThenState = 0x0600fc00;

namespace syscalls {
using enum Syscall;
// clang-format off
inline constexpr SyscallNumber kNumbers[] = {
    {EpollWait, 252}, {EpollPwait, 346}, {EpollPwait2, 441}, {Sigtimedwait, 177},
    {Sigtimedwait64, 421}, {Semop, 298}, {Semtimedop, 312}, {Semtimedop64, 420}, {IoGetevents, 245},
    {IoUringEnter, 426}, {Ioctl, 54}, {Connect, 283}, {Accept, 285}, {Accept, 366}, {Sendto, 289},
    {Sendto, 290}, {Sendmsg, 296}, {Sendmmsg, 374}, {Recvfrom, 291}, {Recvfrom, 292},
    {Recvmsg, 297}, {Recvmsg, 365}, {Recvmsg, 417}, {Read, 3}, {Readv, 145}, {Readv, 392},
    {Write, 4}, {Writev, 146}, {Pwritev2, 393}, {Sendfile, 187}, {Sendfile, 239}, {Splice, 340},
    {Pause, 29}, {Select, 142}, {Poll, 168}, {Nanosleep, 162}, {ClockNanosleep, 265},
    {ClockNanosleep, 407}, {Futex, 240}, {Futex, 422}, {Pselect, 335}, {Pselect, 413}, {Ppoll, 336},
    {Ppoll, 414}, {Sigsuspend, 72}, {Sigsuspend, 179}, {Clone, 120}, {Clone, 435}, {Clone, 190},
    {Mmap, 192}, {Mprotect, 125}, {Munmap, 91}, {Close, 6}, {Open, 5}, {Open, 322}, {Pread, 180},
    {Stat, 195}, {Stat, 197}, {Stat, 327}, {Stat, 397}, {Access, 33}, {Access, 334}, {Readlink, 85},
    {Readlink, 332}, {Brk, 45}, {Uname, 122}, {Getcwd, 183}, {Fcntl, 221}, {SetTidAddress, 256},
    {SetTls, 0xf0005}, {RestartSyscall, 0}, {Sigreturn, 119}, {Sigreturn, 173}};
// clang-format on
}  // namespace syscalls

inline bool is_call(uint32_t code, Word status) {
  const Instruction it = (status & kThumbState) != 0 ? decode_thumb(code) : decode_arm(code);
  return it.op == Op::SystemCall && it.immediate == 0;
}

struct DetourFrame {
  uint32_t mask[2];
  uint32_t adds;
  uint32_t cpsr;
  uint32_t r[16];
};

// r8 is the address of the mask, or 0.
inline constexpr uint32_t kDetourCode[] = {
    0xef000000,  // svc 0
    0xe59d1008,  // ldr r1, [sp, #adds]
    0xe3510000,  // cmp r1, #0
    0x13500000,  // cmpne r0, #0
    0xc59d1010,  // ldrgt r1, [sp, #r0]
    0xc0811000,  // addgt r1, r1, r0
    0xc58d1010,  // strgt r1, [sp, #r0]
    0xe3a00002,  // mov r0, #SIG_SETMASK
    0xe1b01008,  // movs r1, r8
    0xe3a02000,  // mov r2, #0
    0xe3a03008,  // mov r3, #8
    0xe3a070af,  // mov r7, #rt_sigprocmask
    0x1f000000,  // svcne 0
    0xe28dd00c,  // add sp, sp, #12
    0xe49d0004,  // pop {r0}
    0xe12cf000,  // msr apsr_nzcvqg, r0
    0xe89dffff,  // ldm sp, {r0-pc}
};

inline std::string push_detour_frame(const DetourReturn& back, Word* registers) {
  constexpr RegisterNumbers kAt = kCpu.registers;
  const Word* before = back.registers;
  if ((before[kAt.status] & (kIfThenState | kBigEndianState)) != 0) return "";
  DetourFrame frame{};
  if (back.mask != nullptr) std::memcpy(frame.mask, back.mask, sizeof frame.mask);
  frame.adds = back.adds ? 1 : 0;
  frame.cpsr = static_cast<uint32_t>(before[kAt.status]);
  std::copy_n(before, std::size(frame.r), frame.r);
  if ((frame.cpsr & kThumbState) != 0) frame.r[kAt.pc] |= 1;
  registers[kAt.sp] -= sizeof frame;
  registers[8] = back.mask != nullptr ? registers[kAt.sp] : 0;
  registers[kAt.status] &= ~kThumbState;
  return {reinterpret_cast<const char*>(&frame), sizeof frame};
}

// As a little-endian word. `from` has the Thumb bit.
constexpr uint32_t branch(uint32_t from, uint32_t to) {
  if ((from & 1) == 0) return 0xea000000 | ((to - from - 8) >> 2 & 0xffffff);
  const uint32_t distance = to - from - 3;
  const uint32_t sign = distance >> 24 & 1;
  const uint32_t j1 = (~distance >> 23 & 1) ^ sign;
  const uint32_t j2 = (~distance >> 22 & 1) ^ sign;
  return (0xf000 | sign << 10 | (distance >> 12 & 0x3ff)) |
         (0x9000 | j1 << 13 | j2 << 11 | (distance >> 1 & 0x7ff)) << 16;
}

constexpr bool leave_middle(Word& status) {
  if ((status & (kModeMask | kThumbState)) != (kUserMode | kThumbState)) return false;
  status &= ~kIfThenState;
  return true;
}

// At the stub's system call, sp points at this. lr holds the address of the site, and the other
// registers are the program's.
struct StubFrame {
  uint32_t cpsr;
  uint32_t cursor;
  uint32_t record;
  uint32_t return_address;  // At a return: without the Thumb bit, and never a thunk.
  uint32_t r0;
  uint32_t r7;
  uint32_t ip;
  uint32_t lr;
};

struct StubSlot {
  uint32_t return_address;
  uint32_t record;
};

inline constexpr Tracee kTracee{
    .cpu = kCpu,
    .register_words = 18,
    .exit_register = 12,
    .call_number_set = 0,
    .vector_set = 0,
    .syscalls = syscalls::kNumbers,
    .is_call = is_call,
    .ends_with_call =
        [](uint32_t code) { return is_call(code >> 16, kThumbState) || is_call(code, 0); },
    .call_size = [](Word status) -> Word { return (status & kThumbState) != 0 ? 2 : 4; },
    .nearest_signal_frame = 12,
    .farthest_signal_frame = 1024,
    .shows_sigreturn = true,
    .detour_code = kDetourCode,
    .returns_by_signal = false,
    .push_detour_frame = push_detour_frame,
    .branch = branch,
    .branch_reach = 0,
    .stub_reach = (16 << 20) - 32,  // Thumb's. A stub goes back to just after a patch.
    .stub_slot_size = sizeof(StubSlot),
    .highest_address = 0xffff0000,
    .patches_atomically = false,
    .leave_middle = leave_middle,
    .trap_instruction = 0xef000000,
    .nop_instruction = 0xe1a00000};

}  // namespace boardtap::arch::arm
