#include "agent/sources/patcher/calls.h"

namespace boardtap::agent::patch {
namespace {

using enum Call::Trait;
using enum Call::Form;

constexpr uint16_t kEvents = kFragile | kEndsForSignal;
constexpr uint16_t kMaskedWait = kEndsForSignal | kMasks;

constexpr Call kCalls[] = {
    {252, 0, kEvents, kMilliseconds, 3},               // epoll_wait
    {346, 22, kEvents | kMasks, kMilliseconds, 3, 4},  // epoll_pwait
    {441, 441, kEvents | kMasks, kTimespec64, 3, 4},   // epoll_pwait2
    {177, 137, kEvents, kTimespec, 2},                 // rt_sigtimedwait
    {421, 0, kEvents, kTimespec64, 2},
    {298, 193, kEvents},                // semop
    {312, 192, kEvents, kTimespec, 3},  // semtimedop
    {420, 0, kEvents, kTimespec64, 3},
    {245, 4, kEvents, kTimespec, 4},  // io_getevents
    {426, 426, kFragile},             // io_uring_enter
    {54, 29, kFragile},               // ioctl
    // These fail on a socket that has a timeout, and in some drivers.
    {283, 203, kFragile},               // connect
    {285, 202, kFragile},               // accept
    {366, 242, kFragile},               // accept4
    {289, 0, kFragile, kBytes, 3},      // send
    {290, 206, kFragile, kBytes, 3},    // sendto
    {296, 211, kFragile, kMessage, 2},  // sendmsg
    {374, 269, kFragile},               // sendmmsg
    {291, 0, kFragile, kReceipt, 3},    // recv
    {292, 207, kFragile, kReceipt, 3},  // recvfrom
    {297, 212, kFragile},               // recvmsg
    {365, 243, kFragile},               // recvmmsg
    {417, 0, kFragile},
    {3, 63, kFragile | kLoads},    // read
    {145, 65, kFragile},           // readv
    {392, 286, kFragile},          // preadv2
    {4, 64, kFragile, kBytes},     // write
    {146, 66, kFragile, kVector},  // writev
    {393, 287, kFragile},          // pwritev2
    {187, 71, kFragile},           // sendfile
    {239, 0, kFragile},
    {340, 76, kFragile},  // splice

    {29, 0, kEndsForSignal},                     // pause
    {142, 0, kEndsForSignal},                    // select
    {168, 0, kEndsForSignal, kSleep},            // poll
    {162, 101, kEndsForSignal, kSleep},          // nanosleep
    {265, 115, kEndsForSignal, kClockSleep, 1},  // clock_nanosleep
    {407, 0, kEndsForSignal, kClockSleep, 1},
    {240, 98, 0, kFutex, 1},  // futex
    {422, 0, 0, kFutex, 1},
    {335, 72, kMaskedWait, kNothing, 0, 5},  // pselect6
    {413, 0, kMaskedWait, kNothing, 0, 5},
    {336, 73, kMaskedWait, kNothing, 0, 3},  // ppoll
    {414, 0, kMaskedWait, kNothing, 0, 3},
    {72, 0, kMasks},  // sigsuspend
    {179, 133, kMasks},

    {120, 220, kForks},  // clone
    {435, 435, kForks},
    {190, 0, kForks},  // vfork

    {192, 222, kLoads | kMaps},  // mmap
    {125, 226, kLoads | kMaps},  // mprotect
    {91, 215, kLoads},           // munmap
    {6, 57, kLoads | kCloses},   // close
    {5, 0, kLoads},              // open
    {322, 56, kLoads},
    {180, 67, kLoads},  // pread64
    {195, 79, kLoads},  // stat
    {197, 80, kLoads},
    {327, 0, kLoads},
    {397, 291, kLoads},
    {33, 48, kLoads},  // access
    {334, 0, kLoads},
    {85, 78, kLoads},  // readlink
    {332, 0, kLoads},
    {45, 214, kLoads},        // brk
    {122, 160, kLoads},       // uname
    {183, 17, kLoads},        // getcwd
    {221, 25, kLoads},        // fcntl
    {256, 96, kLoads},        // set_tid_address
    {5 | 0x8000, 0, kLoads},  // set_tls
};

}  // namespace

Call call_numbered(Word number, bool is_wide) {
  constexpr Word kPrivateCalls = 0xf0000;
  if (number >= kPrivateCalls) number = (number - kPrivateCalls) | 0x8000;
  for (const Call& call : kCalls) {
    if (number != 0 && number == (is_wide ? call.wide : call.narrow)) return call;
  }
  return {};
}

bool has_own_mask(const Registers& registers) {
  const Call call = call_in(registers);
  return call.is(Call::kMasks) && (call.mask_argument == 0 || registers.r[call.mask_argument] != 0);
}

}  // namespace boardtap::agent::patch
