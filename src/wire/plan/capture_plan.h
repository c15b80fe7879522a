// The part of a plan that ftrace carries out: what to record at each site for the VM to read.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace boardtap::wire {

// The kernel's limits on one kprobe event.
inline constexpr uint32_t kMaxFetchArguments = 128;
inline constexpr uint32_t kMaxFetchArgumentLength = 63;

struct Fetch {
  enum class Kind : uint8_t {
    Register,   // Word `offset` of struct pt_regs.
    Address,    // `offset`, plus the address of `anchor` if there is one.
    Field,      // `size` bytes at `offset` in a tracepoint's record.
    FieldText,  // A char[`size`] there, or with no size the string that a __data_loc finds.
    // Reads of memory at the value of fetch `base`, which is an earlier one, plus `offset`.
    Number,  // `size` bytes.
    String,  // Up to a NUL.
    Bytes,   // Up to a NUL, the length that the handler gives, or `size` bytes.
  };
  Kind kind = Kind::Register;
  int64_t offset = 0;
  uint32_t size = 0;
  bool is_signed = false;
  bool user = false;
  uint32_t base = 0;
  std::optional<uint32_t> anchor;  // In Plan::anchors.
  bool is_certain = false;         // The memory is known to be there, so the read needs no check.

  bool reads_memory() const { return kind >= Kind::Number; }
  bool operator==(const Fetch&) const = default;
};

// What one Captured instruction asks for.
struct CaptureSlot {
  enum class Kind : uint8_t {
    Value,  // Its one fetch.
    // The key is an address, and one of the fetches has read it. If none has, the read fails.
    KernelRead,
    UserRead,
    Length,  // Has no value. The key is the most characters that the next read may give.
    Frame,   // The stack pointer at the function's entry, or 0 if that was not seen.
  };
  Kind kind = Kind::Value;
  std::vector<uint32_t> fetches;
};

// True of every hit that a handler would act on. It may be true of others.
struct HitFilter {
  enum class Kind : uint8_t {
    All,       // Of `parts`, and so true if there are none.
    Any,       // Likewise, and so false.
    InTarget,  // The process is target().
    Faults,    // Fetch `fetch` fails.
    // These stand in `relation` to `number`, or to `text`.
    Value,  // The low `size` bytes of fetch `fetch`, extended as `is_signed` says.
    Thread,
    Name,
  };
  enum class Relation : uint8_t { Equal, NotEqual, Less, GreaterEqual, Greater, LessEqual };
  Kind kind = Kind::All;
  std::vector<HitFilter> parts;
  uint32_t fetch = 0;
  uint32_t size = 0;
  bool is_signed = false;
  Relation relation = Relation::Equal;
  int64_t number = 0;
  std::string text;

  bool operator==(const HitFilter&) const = default;
};

// One site, and all the handlers on it.
struct CaptureProbe {
  std::vector<uint32_t> handlers;  // In script order.
  std::vector<Fetch> fetches;
  std::vector<CaptureSlot> slots;
  HitFilter filter;
  bool needs_pid = false;
  bool needs_name = false;
  bool needs_stack = false;
};

// The agent learns how the kernel shows a failed read from a kprobe on this, which getpgid() calls.
inline constexpr const char* kTrialFunction = "find_task_by_vpid";

struct CapturePlan {
  std::vector<CaptureProbe> probes;
  int64_t trial_site = 0;  // Where that kprobe goes, from _stext. 0 if no probe reads memory.

  bool empty() const { return probes.empty(); }
};

}  // namespace boardtap::wire
