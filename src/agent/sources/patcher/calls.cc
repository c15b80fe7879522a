#include "agent/sources/patcher/calls.h"

namespace boardtap::agent::patcher {
namespace {

using enum Call::Trait;
using enum Call::Form;
using enum arch::Syscall;

constexpr uint16_t kEvents = kFragile | kEndsForSignal;
constexpr uint16_t kMaskedWait = kEndsForSignal | kMasks;
constexpr Call kCalls[] = {
    {EpollWait, kEvents, kMilliseconds, 3},
    {EpollPwait, kEvents | kMasks, kMilliseconds, 3, 4},
    {EpollPwait2, kEvents | kMasks, kTimespec64, 3, 4},
    {Sigtimedwait, kEvents, kTimespec, 2},
    {Sigtimedwait64, kEvents, kTimespec64, 2},
    {Semop, kEvents},
    {Semtimedop, kEvents, kTimespec, 3},
    {Semtimedop64, kEvents, kTimespec64, 3},
    {IoGetevents, kEvents, kTimespec, 4},
    {IoUringEnter, kFragile},
    {Ioctl, kFragile},
    // These fail on a socket that has a timeout, and in some drivers.
    {Connect, kFragile},
    {Accept, kFragile},
    {Sendto, kFragile, kBytes, 3},
    {Sendmsg, kFragile, kMessage, 2},
    {Sendmmsg, kFragile},
    {Recvfrom, kFragile, kReceipt, 3},
    {Recvmsg, kFragile},
    {Read, kFragile | kLoads},
    {Readv, kFragile},
    {Write, kFragile, kBytes},
    {Writev, kFragile, kVector},
    {Pwritev2, kFragile},
    {Sendfile, kFragile},
    {Splice, kFragile},
    {Pause, kEndsForSignal},
    {Select, kEndsForSignal},
    {Poll, kEndsForSignal, kSleep},
    {Nanosleep, kEndsForSignal, kSleep},
    {ClockNanosleep, kEndsForSignal, kClockSleep, 1},
    {Futex, 0, kFutex, 1},
    {Pselect, kMaskedWait, kNothing, 0, 5},
    {Ppoll, kMaskedWait, kNothing, 0, 3},
    {Sigsuspend, kMasks},
    {Clone, kForks},
    {Mmap, kLoads | kMaps},
    {Mprotect, kLoads | kMaps},
    {Munmap, kLoads},
    {Close, kLoads | kCloses},
    {Open, kLoads},
    {Pread, kLoads},
    {Stat, kLoads},
    {Access, kLoads},
    {Readlink, kLoads},
    {Brk, kLoads},
    {Uname, kLoads},
    {Getcwd, kLoads},
    {Fcntl, kLoads},
    {SetTidAddress, kLoads},
    {SetTls, kLoads},
};

}  // namespace

Call call_numbered(Word number, const arch::Tracee& tracee) {
  const arch::Syscall name = tracee.syscall_numbered(number);
  for (const Call& call : kCalls) {
    if (call.name == name) return call;
  }
  return {};
}

bool has_own_mask(const Registers& registers) {
  const Call call = call_in(registers);
  return call.is(Call::kMasks) && (call.mask_argument == 0 || registers.r[call.mask_argument] != 0);
}

}  // namespace boardtap::agent::patcher
