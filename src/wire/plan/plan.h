// A compiled script: everything the agent needs to run it.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <tuple>
#include <vector>

#include "wire/plan/bytecode.h"
#include "wire/plan/capture_plan.h"
#include "wire/plan/globals.h"
#include "wire/plan/kernel_plan.h"
#include "wire/plan/limits.h"
#include "wire/plan/system_calls.h"

namespace boardtap::wire {

enum class Trigger : uint8_t {
  Begin,
  End,
  Error,
  Timer,
  KernelEntry,  // A kprobe, on any instruction.
  KernelReturn,
  Tracepoint,  // With the tracepoint's own arguments.
  Event,       // A tracepoint, with the fields that it records.
  Profile,     // On every CPU once a period, with the registers that it interrupted.
  UserEntry,   // On any instruction of a program: a uprobe in AArch64 code, a stub in 32-bit code.
  UserReturn,
};

constexpr bool in_kernel(Trigger trigger) { return trigger >= Trigger::KernelEntry; }
constexpr bool is_kprobe(Trigger trigger) {
  return trigger == Trigger::KernelEntry || trigger == Trigger::KernelReturn;
}

constexpr bool is_user(Trigger trigger) {
  return trigger == Trigger::UserEntry || trigger == Trigger::UserReturn;
}
constexpr bool is_return(Trigger trigger) {
  return trigger == Trigger::KernelReturn || trigger == Trigger::UserReturn;
}

// A named pipe that stands for a procfs file.
struct ServedFile {
  std::string name;  // In the run's directory.
  bool is_written = false;
  uint32_t mode = 0;
  uint32_t max_size = 0;  // Of what is read from it. 0 for the longest string.
  static auto fields(auto& s) { return std::tie(s.name, s.is_written, s.mode, s.max_size); }
};

// Where and when a handler runs.
struct Site {
  Trigger trigger = Trigger::Begin;
  std::string point;        // pp(): the resolved probe point.
  std::string name;         // pn(): the probe point as the script names it.
  std::string function;     // ppfunc()
  int64_t sequence = 0;     // Begin, End and Error run in rising order of this, then script order.
  uint64_t period_ns = 0;   // Timer and Profile
  uint64_t jitter_ns = 0;   // Timer: each period is longer or shorter by up to this much.
  int64_t text_offset = 0;  // Kprobes: the distance from the anchor, which KASLR does not change.
  uint32_t active_returns = 0;  // KernelReturn: .maxactive(N). 0 leaves it to the limits.
  bool optional = false;        // A wildcard found it, so the run goes on if the kernel refuses it.
  bool skips_own = false;       // Hits in the agent and the processes of its link are left out.
  std::string anchor;           // "MODULE:SYMBOL" or "SYMBOL", as in kallsyms. Empty for _stext.
  // "sched/sched_switch": the tracepoint of a Tracepoint or an Event. With a kprobe, one that must
  // be on for the probed code to run.
  std::string event;
  bool is_inside = false;  // KernelEntry: on a statement, where the calling convention has lapsed.
  // A Tracepoint that takes a backtrace on 32-bit ARM: how far above its arguments the frame ends.
  uint32_t frame_end = 0;
  bool needs_user_stack = false;
  std::optional<ServedFile> file;  // A Timer with a file has no period: it runs when that is used.
  uint8_t user_word = 0;           // Bytes in a pointer of the probed program, or 0 for none.
  std::string user;                // With `user_word`: an encoded UserSite.
  bool has_stub = false;           // In AArch64 code. Its uprobe is then on the stub's trigger.

  bool is_entry() const {
    return (trigger == Trigger::KernelEntry || trigger == Trigger::UserEntry) && !is_inside;
  }
  bool is_uprobe() const { return user_word == 8; }
  bool is_stub() const { return user_word == 4 || has_stub; }
  static auto fields(auto& s) {
    return std::tie(s.trigger, s.point, s.name, s.function, s.sequence, s.period_ns, s.jitter_ns,
                    s.text_offset, s.active_returns, s.optional, s.skips_own, s.anchor, s.event,
                    s.is_inside, s.frame_end, s.needs_user_stack, s.file, s.user_word, s.user,
                    s.has_stub);
  }
};

inline constexpr uint32_t kNoFunction = UINT32_MAX;

struct Handler {
  Site site;
  uint32_t function = kNoFunction;  // In the bytecode. None if it runs wholly in the kernel.
  static auto fields(auto& s) { return std::tie(s.site, s.function); }
};

// Errors name a place in the script by number. Only the host knows the text behind it.
using Place = uint32_t;
inline constexpr Place kNoPlace = 0;

struct Plan {
  Limits limits;
  std::vector<Global> globals;
  std::vector<Handler> handlers;  // In script order.
  Bytecode bytecode;
  KernelPlan kernel;
  CapturePlan capture;  // A plan has this or `kernel`.
  // From _stext: a Thumb-2 kernel's t16_emulate_push, if the host could not see that it is sound.
  std::optional<int64_t> unchecked_push;
  // Where a function under a return probe returns to, from _stext. 0 if it is not known.
  int64_t return_trampoline = 0;
  CallTable calls;    // Empty unless a handler names or shows a system call.
  std::string stubs;  // An encoded UserPlan, or nothing if no site has a stub.
  static auto fields(auto& s) {
    return std::tie(s.limits, s.globals, s.handlers, s.bytecode, s.kernel, s.capture,
                    s.unchecked_push, s.return_trampoline, s.calls, s.stubs);
  }
};

}  // namespace boardtap::wire
