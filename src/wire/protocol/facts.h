// What the agent finds out about its board: all that the compiler may know of it.
#pragma once

#include <cstdint>
#include <string>

#include "arch/cpu.h"

namespace boardtap::wire {

// Each is found by trying it.
struct Features {
  bool kprobe_events = false;  // tracefs takes kprobe definitions.
  bool bpf = false;            // A kprobe program loads, and can write to a perf buffer.
  bool bounded_loops = false;
  bool map_values = false;       // A program can address an array's value with no lookup.
  bool read_helpers = false;     // probe_read_kernel, probe_read_user and their _str forms.
  bool raw_tracepoints = false;  // A program can have a tracepoint's own arguments.
  bool uprobe_events = false;    // tracefs takes uprobe definitions.
  bool atomic_bits = false;      // A program can set a bit and learn what it was, in one step.
  // Linux 4.18: helpers take pointers into maps, and sizes that vary. Before, only the stack's.
  bool map_arguments = false;
  // Linux 4.9: programs on tracepoints and timers, get_current_task, preallocated hash maps.
  bool event_programs = false;
  bool user_reads = false;      // A program can read a process's memory.
  bool return_offsets = false;  // Linux 4.12: a return probe can be at SYMBOL+OFFSET.
};

inline constexpr uint32_t kMaxCpus = 8192;  // As Linux allows.

struct Facts {
  arch::Cpu cpu = arch::Cpu::Other;
  std::string machine;   // uname -m
  std::string release;   // uname -r
  std::string build_id;  // Lower-case hexadecimal. Empty if the kernel shows none.
  uint32_t cpus = 1;     // The highest possible CPU number, plus one.
  uint64_t memory = 0;   // Bytes.
  uint32_t uid = 0;
  Features features;  // All false on Cpu::Other, and for a user who is not root.
};

}  // namespace boardtap::wire
