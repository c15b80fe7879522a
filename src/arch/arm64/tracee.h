// How the agent steers and patches a thread that runs AArch64 code.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstring>

#include "arch/arm64/cpu.h"
#include "arch/tracee.h"

namespace boardtap::arch::arm64 {

inline constexpr uint32_t kSystemCall = 0xd4000001;
inline constexpr uint32_t kBranchReach = 128 << 20;

namespace syscalls {
using enum Syscall;
// clang-format off
inline constexpr SyscallNumber kNumbers[] = {
    {EpollPwait, 22}, {EpollPwait2, 441}, {Sigtimedwait, 137}, {Semop, 193}, {Semtimedop, 192},
    {IoGetevents, 4}, {IoUringEnter, 426}, {Ioctl, 29}, {Connect, 203}, {Accept, 202},
    {Accept, 242}, {Sendto, 206}, {Sendmsg, 211}, {Sendmmsg, 269}, {Recvfrom, 207}, {Recvmsg, 212},
    {Recvmsg, 243}, {Read, 63}, {Readv, 65}, {Readv, 286}, {Write, 64}, {Writev, 66},
    {Pwritev2, 287}, {Sendfile, 71}, {Splice, 76}, {Nanosleep, 101}, {ClockNanosleep, 115},
    {Futex, 98}, {Pselect, 72}, {Ppoll, 73}, {Sigsuspend, 133}, {Clone, 220}, {Clone, 435},
    {Mmap, 222}, {Mprotect, 226}, {Munmap, 215}, {Close, 57}, {Open, 56}, {Pread, 67}, {Stat, 79},
    {Stat, 80}, {Stat, 291}, {Access, 48}, {Readlink, 78}, {Brk, 214}, {Uname, 160}, {Getcwd, 17},
    {Fcntl, 25}, {SetTidAddress, 96}, {RestartSyscall, 128}};
// clang-format on
}  // namespace syscalls

// AArch64 code cannot jump without a register to spare, so this is the frame of a signal.
struct DetourFrame {
  uint64_t adds;
  uint64_t unused[17];
  uint64_t alternate_stack[3];
  uint64_t mask[17];
  uint64_t fault;
  uint64_t r[34];  // x0 to x30, sp, pc and pstate.
  uint64_t padding;
  uint32_t float_header[2];
  uint32_t float_status[2];
  uint64_t floats[64];
  uint64_t end[2];
};
static_assert(offsetof(DetourFrame, r) == 312 && offsetof(DetourFrame, float_header) == 592);

inline constexpr uint32_t kDetourCode[] = {
    0xd4000001,  // svc 0
    0xf94003e1,  // ldr x1, [sp, #adds]
    0xf100003f,  // cmp x1, #0
    0xfa401804,  // ccmp x0, #0, #4, ne
    0x5400008d,  // b.le over the next three
    0xf9409fe1,  // ldr x1, [sp, #x0]
    0x8b000021,  // add x1, x1, x0
    0xf9009fe1,  // str x1, [sp, #x0]
    0xd2801168,  // mov x8, #rt_sigreturn
    0xd4000001,  // svc 0
};

inline std::string push_detour_frame(const DetourReturn& back, Word* registers) {
  constexpr uint32_t kFloatMagic = 0x46508001;
  constexpr uint64_t kInvalidFlags = 4;  // The kernel then leaves the alternate stack as it is.
  DetourFrame frame{};
  frame.adds = back.adds ? 1 : 0;
  frame.alternate_stack[1] = kInvalidFlags;
  frame.mask[0] = *back.mask;
  std::copy_n(back.registers, std::size(frame.r), frame.r);
  frame.float_header[0] = kFloatMagic;
  frame.float_header[1] = 528;
  // The set has the status after the registers.
  std::memcpy(frame.floats, back.floats, sizeof frame.floats);
  std::memcpy(frame.float_status, &back.floats[64], sizeof frame.float_status);
  Word& sp = registers[kCpu.registers.sp];
  sp = (sp - sizeof frame) & ~Word{15};
  return {reinterpret_cast<const char*>(&frame), sizeof frame};
}

constexpr uint32_t branch(uint32_t from, uint32_t to) {
  return 0x14000000 | ((to - from) >> 2 & 0x3ffffff);
}

struct StubSlot {
  uint64_t return_address;
  uint64_t caller;  // The same, unless that is a thunk.
  uint64_t record;
};

inline constexpr Tracee kTracee{
    .cpu = kCpu,
    .register_words = 34,
    .exit_register = 7,
    .call_number_set = NT_ARM_SYSTEM_CALL,
    .vector_set = NT_ARM_SVE,  // What SVE adds to the vector registers.
    .syscalls = syscalls::kNumbers,
    .is_call = [](uint32_t code, Word) { return code == kSystemCall; },
    .ends_with_call = [](uint32_t code) { return code == kSystemCall; },
    .call_size = [](Word) -> Word { return 4; },
    .nearest_signal_frame = 4096,
    .farthest_signal_frame = 8192,
    .shows_sigreturn = false,
    .detour_code = kDetourCode,
    .returns_by_signal = true,
    .push_detour_frame = push_detour_frame,
    .branch = branch,
    .branch_reach = kBranchReach,
    .stub_reach = kBranchReach / 4 * 3,  // The stub's own branches go further.
    .stub_slot_size = sizeof(StubSlot),
    .highest_address = INT64_MAX,
    .patches_atomically = true,
    .leave_middle = [](Word&) { return false; },
    .trap_instruction = kSystemCall,
    .nop_instruction = 0xd503201f};

}  // namespace boardtap::arch::arm64
