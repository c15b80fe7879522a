// Spells a probe's fetches as the arguments of kprobe events, and says where each lands.
//
// A record does not say that a fetch has failed, but the kernel documents that a string which
// cannot be read is stored as none. Strings are fetched by companion events, which run just before
// the probe's own. One can be too long for any record, so the probe's own record has none.
//
// For other reads there are two ways to tell, and FetchSupport says which works on this kernel.
//
// Strings. A companion fetches a string at the read's address. Where a failed read is known to give
// 0, only a 0 needs that proof. A uprobe must do without, since a string of about a page makes the
// kernel overrun its buffer, or warn and taint itself. agent/sources/ftrace/faults.h has its proof.
//
// Marks, which cost less. A failed fetch may leave its bytes as they were. The kernel builds every
// filtered event of a CPU in one scratch page, so an event that runs just before and is never
// recorded first fills those bytes with marks. Memory is read twice, over two different marks: no
// value can be taken for a failure, and no failure for a value. A uprobe's failed read writes zeros
// even there, but one of a pointer on the way leaves the mark. So a 0 is checked by witnesses,
// which follow the word there and the word that ends there as pointers.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "agent/sources/ftrace/fetch_support.h"
#include "arch/cpu.h"
#include "base/result.h"
#include "wire/plan/capture_plan.h"

namespace boardtap::agent::ftrace {

inline constexpr uint64_t kFirstMark = 0xa5a5a5a5a5a5a5a5;
inline constexpr uint64_t kSecondMark = 0x5a5a5a5a5a5a5a5a;
// Under each 8 bytes of a Bytes fetch, which are read once. A 32-bit kernel's constants are no
// wider.
inline constexpr uint64_t kChunkMark = 0xf9c1fbc0;
inline constexpr uint32_t kChunkSize = 8;
// With no marks, each chunk starts with the last byte of the one before. Until the string has
// ended, a chunk can then be 0 only if it has failed.
inline constexpr uint32_t kChunkStep = kChunkSize - 1;
inline constexpr uint32_t kSmallestPage = 4096;

struct Layout {
  struct Place {
    uint32_t at = 0;  // From the first argument. Of a String: the two reads of its first byte.
    uint32_t argument = 0;    // Which one is there, counting from 1.
    uint32_t witness_at = 0;  // In a uprobe: the two witnesses of a read.
    uint32_t chunks = 0;      // Bytes
    uint64_t address = 0;     // Address: its value.
  };
  // A register once more, as the type that a filter compares.
  struct View {
    uint32_t fetch;
    uint32_t size;
    bool is_signed;
    uint32_t argument;
  };

  struct Companion {
    enum class Kind : uint8_t {
      Proofs,  // Of reads of numbers in the kernel. Only if it is too long is it missing.
      Text,    // Of one String. Likewise.
      // Of any other one read. It is missing if the read is not 0, or the string is too long: both
      // show that the memory is there.
      Check,
    };
    Kind kind;
    std::vector<uint32_t> fetches;  // Their strings end the record's fields, from "text0" on.
    std::string arguments;
    std::string filter;  // Beside that of the probe's own event, whose fields it has too.
  };

  const arch::Architecture* cpu = nullptr;
  bool is_uprobe = false;
  FetchSupport support;
  std::vector<Place> places;
  std::vector<View> views;
  // The first argument always fails, so it shows this if the marks were there. 0 if none are
  // needed.
  uint32_t seal = 0;
  bool opens_with_fault = false;  // Its first argument reads kOpeningFault.
  bool has_name = false;
  uint32_t name_at = 0;
  // The stack pointer. Where a kretprobe has none, lr and the registers that calls preserve follow.
  uint32_t frame_at = 0;
  // The registers of a wire::StackCopy, in 8 bytes each, and then bytes of the stack.
  uint32_t stack_at = 0;
  uint32_t stack_size = 0;

  std::string arguments;
  std::vector<Companion> companions;
  std::string mark_arguments;
  // A string would overrun a filtered event. The probe's own must then pass every hit too, or the
  // companions of one that it left out could be taken for the next one's.
  bool is_unfiltered = false;

  bool takes_several_records() const { return opens_with_fault || !companions.empty(); }
  bool has_marks() const { return support.failed_read == FetchSupport::FailedRead::KeepsMark; }
  bool fails_as_zero() const {
    return support.failed_read == FetchSupport::FailedRead::Zero || (is_uprobe && !has_marks());
  }
};

struct LayoutOptions {
  const arch::Architecture* cpu = nullptr;
  uint32_t serial = 0;  // Differs between probes.
  bool with_name = false;
  bool with_frame = false;
  bool is_uprobe = false;
  bool has_selector = false;  // Its filter tests wire::kSelectorFetch.
  FetchSupport support;
  // For each Address fetch, by its number: its value.
  std::vector<uint64_t> addresses;
};

// `probe` must be valid. For a tracepoint, only the addresses of the result mean anything.
Result<Layout> lay_out(const wire::CaptureProbe& probe, const LayoutOptions& options);

// Whether every number in `probe` that names a fetch names one that fits.
bool is_valid(const wire::CaptureProbe& probe);

}  // namespace boardtap::agent::ftrace
