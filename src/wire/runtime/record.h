// The record that one hit of a probe sends to the agent: a header, then items aligned to 8 bytes.
#pragma once

#include <cstdint>

namespace boardtap::wire {

struct RecordHeader {
  uint64_t time;  // CLOCK_MONOTONIC
  uint32_t handler;
  uint16_t size;  // With this header.
  uint8_t gate;   // As the handler found it.
  uint8_t level;  // Until the record is sent: whether a split handler has work for the VM.
};

enum class ItemKind : uint8_t {
  // From a handler that ran in the kernel. The values before an action are its arguments.
  Argument,
  Print,   // `id` is the format.
  Output,  // Bytes that the kernel has formatted itself.
  Warn,    // `id` is the place.
  Error,   // `id` is the place.
  Exit,
  Fault,  // A Fault that ended the handler.
  // From the kernel half of a split handler.
  Captured,      // `id` is the slot.
  CaptureFault,  // A Fault in place of that value.
  Context,       // `id` is the intrinsic.
};

inline constexpr uint8_t kItemIsText = 0x80;  // Added to the kind. The text ends at a NUL.

struct ItemHeader {
  uint8_t kind;
  uint8_t iteration;  // Of the loop that a captured value was read in.
  uint16_t size;      // Of what follows, before it is aligned.
  uint32_t id;
};

// Before Linux 4.18, a program can write only at fixed offsets and send only from its stack. Each
// item then has a place of its own in the record, which may stay unused, and this follows it.
// RecordHeader::size is where the last one ends.
struct ItemLink {
  uint32_t start;         // Of its item.
  uint32_t previous_end;  // Of the link before, or of the header.
};

// Such a record is sent in fragments, each of which starts with this. A loop sends the items so far
// as a part of the record, whose header has no gate.
struct FragmentHeader {
  uint32_t offset;  // In its part.
  uint32_t part;
};
inline constexpr uint32_t kFragmentSize = 376;  // At most, less that header.

// The most iterations of a loop that the kernel half of a split handler can capture.
inline constexpr uint32_t kMaxCapturedIterations = 256;

enum class FaultKind : uint32_t { KernelRead, UserRead, Division, ArrayFull };

struct Fault {
  uint64_t detail;  // The address, or the global.
  uint32_t place;
  FaultKind kind;
};

}  // namespace boardtap::wire
