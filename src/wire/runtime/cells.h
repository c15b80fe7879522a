// What BPF programs and the agent both read in the values of maps.
#pragma once

#include <cstdint>

#include "wire/plan/kernel_plan.h"

namespace boardtap::wire {

// The first byte of the control map: closed, or one more than the bank that handlers add to.
// It is a single byte so that a handler never sees half of a change.
inline constexpr uint8_t kGateClosed = 0;
// The time of day is ahead of CLOCK_MONOTONIC by one of two numbers there, and a byte says which.
// After a step, the agent writes the other one and then changes the byte.
inline constexpr uint32_t kClockChoiceAt = 1;
inline constexpr uint32_t kClockOffsetsAt = 8;
inline constexpr uint32_t kControlHeaderSize = 24;

// A CPU that has just come on line has no perf buffer until the agent has opened one. Its records
// wait in this hash map, which is the first after the fixed ones.
inline constexpr uint32_t kSpillMap = kFixedMaps;
struct SpillKey {
  uint32_t serial;
  uint16_t cpu;
  uint16_t level;
};

struct Counters {
  uint64_t runs;        // Of programs on kprobes, modulo 2^32.
  uint64_t dropped;     // Records that the buffer had no room for.
  uint64_t unbuffered;  // Records that found no buffer, whether the spill map took them or not.
  uint64_t sent;        // Records, counted only where the kernel may not say that one was dropped.
  uint64_t oversized;   // Records that outgrew the space to build them in.
  uint64_t suppressed;  // Errors under --suppress-handler-errors.
  uint64_t idle;        // Changes to thread-keyed arrays by thread 0, which every idle CPU is.
  uint64_t own;         // Hits left out for Site::skips_own.
  uint64_t too_deep;    // Hits that found every level taken.
  uint64_t depth;       // In level 0: how many handlers are running on this CPU.
};

// Offsets in a cell, which holds a scalar or one entry of an array.
inline constexpr uint32_t kCellCreated = 0;  // When, so that the VM gets entries in their order.
inline constexpr uint32_t kCellValue = 8;    // Startup, Thread and Sum
inline constexpr uint32_t kCellWritten = 8;  // Latest: when. 0 for a scalar that was not.
inline constexpr uint32_t kCellLatest = 16;
inline constexpr uint32_t kCellCount = 8;  // Stat
inline constexpr uint32_t kCellSum = 16;
inline constexpr uint32_t kCellMin = 24;
inline constexpr uint32_t kCellMax = 32;
inline constexpr uint32_t kCellBuckets = 40;

// Unless there is only one of each, an accumulator's keys come after 16 bits for the CPU and 16 for
// the level.
inline constexpr uint32_t kOwnerSize = 4;

// An array of numbers whose only key is tid() may also have a table, which takes no lookup: a map
// with one value, whose number is in SharedGlobal::offset. It has a cell for each thread with an id
// below this. One whose kCellCreated is 0 holds no entry, and its value is 0 too.
inline constexpr uint32_t kTableThreads = 32768;
inline constexpr uint32_t kTableCellSize = 16;

}  // namespace boardtap::wire
