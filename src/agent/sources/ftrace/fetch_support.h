// What this kernel's fetch arguments can do, and how it shows that one has failed.
#pragma once

#include <cstdint>

#include "base/result.h"
#include "linux/tracefs.h"
#include "wire/plan/site.h"

namespace boardtap::agent {
class Instance;
class KprobeEvents;
}  // namespace boardtap::agent

namespace boardtap::agent::ftrace {

struct FetchSupport {
  // What a fetch of a number gives when the memory is missing. The kernel documents none of these.
  enum class FailedRead : uint8_t {
    KeepsMark,  // The bytes that another event has just put there, as from Linux 5.4 to 6.1.195.
    Zero,       // As up to Linux 4.19, and from 6.1.196.
    Unknown,
  };

  bool has_comm = false;         // $comm, from Linux 4.8
  bool has_arrays = false;       // u64[64], from 4.20
  bool has_user_prefix = false;  // +u0(...), from 5.3
  bool has_constants = false;    // \0x1 and \"text", from 5.4
  // These are known only after try_reads().
  FailedRead failed_read = FailedRead::Unknown;
  bool reads_processes = true;
  // A process's empty string is stored as a fault is, but its record has had room made for it.
  bool empty_looks_failed = false;
  bool overruns_filtered_events = false;
  // Of the return probes on one function, that which was defined first runs first.
  bool returns_in_order = true;

  static FetchSupport documented_in(const linux::Tracefs& tracefs);
};

// Has a kprobe at `site`, which is wire::kTrialFunction, read a page of the agent's own: once while
// it is there and once while it is not. Leaves its events defined but off, and `instance` empty.
Status try_reads(FetchSupport& support, const wire::Site& site, KprobeEvents& kprobes,
                 Instance& instance);
// Likewise finds `returns_in_order`, with two return probes at `site`. False if it cannot.
bool try_returns(FetchSupport& support, const wire::Site& site, KprobeEvents& kprobes,
                 Instance& instance);

}  // namespace boardtap::agent::ftrace
