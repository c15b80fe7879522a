// Has a stopped thread make a system call and then go on as it would have.
//
// One write of the registers starts it. From then on the thread needs no help from a tracer.
#pragma once

#include <sys/types.h>

#include "agent/sources/patcher/job.h"
#include "agent/sources/patcher/ptrace.h"

namespace boardtap::agent::patcher {

// So many bytes just below the stack pointer are left alone.
inline constexpr Word kScratchSize = 16;

// Writes the code of detours to executable bytes that nothing uses. 0 if there are none.
Word prepare_detours(const PatchedProcess& process);

struct Detour {
  Word code = 0;                   // From prepare_detours().
  Registers before;                // Those to go on with.
  Registers call;                  // Only its arguments and its number count.
  bool adds = false;               // A result above 0 is added to the first register of `before`.
  const uint64_t* mask = nullptr;  // The signals to block afterwards. Null leaves them.
  Word data_size = 0;              // Bytes below the scratch that the call's arguments use.

  bool start(pid_t tid, const PatchedProcess& memory) const;
};

}  // namespace boardtap::agent::patcher
