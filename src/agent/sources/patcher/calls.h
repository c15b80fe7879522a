// What the patcher knows of the system calls that it finds threads in.
#pragma once

#include <cstdint>

#include "agent/sources/patcher/ptrace.h"

namespace boardtap::agent::patcher {

struct Call {
  enum Trait : uint16_t {
    kFragile = 1 << 0,        // A stop can make it fail with EINTR.
    kEndsForSignal = 1 << 1,  // SA_RESTART does not restart it.
    kMasks = 1 << 2,  // It waits under a mask of its own, which older kernels show as the thread's.
    kForks = 1 << 3,
    kLoads = 1 << 4,  // A dynamic loader makes it.
    kMaps = 1 << 5,
    kCloses = 1 << 6,
  };
  // What `argument` is.
  enum Form : uint8_t {
    kNothing,
    kMilliseconds,  // The next three are timeouts.
    kTimespec,
    kTimespec64,
    kBytes,    // The flags, if it has any, of a call that takes a descriptor, a buffer and a size.
    kReceipt,  // The same, where only MSG_WAITALL makes it wait for all.
    kVector,
    kMessage,
    kSleep,       // The kernel keeps the rest of its time for restart_syscall.
    kClockSleep,  // The same, unless this says TIMER_ABSTIME.
    kFutex,
  };

  arch::Syscall name;
  uint16_t traits;
  Form form = kNothing;
  uint8_t argument = 0;
  uint8_t mask_argument = 0;  // With kMasks: one that is 0 for no mask, unless this is 0.

  bool is(Trait trait) const { return (traits & trait) != 0; }
  bool is_timed() const { return form >= kMilliseconds && form <= kTimespec64; }
};

// One with no traits if it is of no interest.
Call call_numbered(Word number, const arch::Tracee& tracee);
inline Call call_in(const Registers& registers) {
  return call_numbered(registers.number(), registers.tracee());
}

// Whether it is a kMasks call that has been given a mask.
bool has_own_mask(const Registers& registers);

}  // namespace boardtap::agent::patcher
