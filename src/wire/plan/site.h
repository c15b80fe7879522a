// Where and when a handler runs: a header that every site has, and one of several kinds.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "arch/cpu.h"

namespace boardtap::wire {

// begin, end or error. Those of a phase run in rising order of `sequence`, then in script order.
struct Lifetime {
  enum class Phase : uint8_t { Begin, End, Error };
  Phase phase = Phase::Begin;
  int64_t sequence = 0;
};

struct Timer {
  uint64_t period_ns = 0;
  uint64_t jitter_ns = 0;  // Each period is longer or shorter by up to this much.
};

// A read or a write of a procfs file, which the agent serves as a named pipe.
struct ProcfsFile {
  std::string name;  // In the run's directory.
  bool is_written = false;
  uint32_t mode = 0;
  uint32_t max_size = 0;  // Of what is read from it. 0 for the longest string.
};

// Each byte or each line of the user's standard input.
struct StandardInput {
  bool by_line = false;
};

// Where a probe is in its function. Inside it, the calling convention no longer holds.
enum class Position : uint8_t { Entry, Inside, Return };

// A place in the kernel that the agent finds by name. Offsets from one do not change with KASLR.
struct Anchor {
  std::string name = "_stext";  // A symbol in kallsyms, or a section of the module.
  std::string module;           // Empty for the kernel itself.
  bool is_section = false;

  bool operator==(const Anchor&) const = default;
  bool is_text_start() const { return module.empty() && name == "_stext"; }
  // A symbol as kprobe_events takes it.
  std::string text() const { return module.empty() ? name : module + ":" + name; }
};
inline constexpr uint32_t kTextAnchor = 0;  // The index of _stext in Plan::anchors.

// A kprobe or a kretprobe.
struct Kprobe {
  Position position = Position::Entry;
  Anchor anchor;            // Never a section.
  int64_t offset = 0;       // From the anchor.
  uint32_t max_active = 0;  // A return's .maxactive(N). 0 leaves it to the limits.
  std::string tracepoint;   // If it stands in for one. That must be on for the probed code to run.
  bool may_be_on_lone_push = false;  // See arch/push_emulation.h.
};

struct Tracepoint {
  std::string name;     // "sched/sched_switch"
  bool is_raw = false;  // The handler has its arguments, in place of the fields that it records.
  // For a backtrace in a raw one on 32-bit ARM: the code that holds the arguments, from _stext, and
  // how far above them its frame ends. Otherwise both are 0.
  int64_t frame_code = 0;
  uint32_t frame_end = 0;
};

// On every CPU once a period, with the registers that it interrupted.
struct Profile {
  uint64_t period_ns = 0;
};

// How a hit in a program reaches the kernel.
enum class Mechanism : uint8_t {
  Uprobe,
  KprobeStub,  // A patched-in stub makes a private system call, which has a kprobe. 32-bit code.
  UprobeStub,  // A patched-in stub jumps through the one uprobe that its file has for all of them.
};

// An instruction by which code leaves its function.
struct Exit {
  uint64_t offset = 0;   // In the file.
  bool is_tail = false;  // The result comes later, so this takes the kernel's return probe.
};

// A probe on an instruction of a program or a library.
struct UserProbe {
  Position position = Position::Entry;
  arch::Cpu cpu = arch::Cpu::Other;  // The program's, which need not be the kernel's.
  Mechanism mechanism = Mechanism::Uprobe;
  std::string path;      // On the board. It starts with "./" if the file was pushed.
  std::string build_id;  // Of the file, or empty. The agent refuses any other.
  uint64_t address = 0;  // The link address, without the Thumb bit. For a return, the entry's.
  uint64_t offset = 0;   // Of that address, in the file.
  bool is_thumb = false;
  uint32_t pid = 0;     // process(PID). The handler tests it too.
  std::string program;  // process("PATH").library(...): the path of the program.
  // A USDT marker's 16-bit counter, to be raised while the probe is on. 0 if it has none.
  uint64_t semaphore_address = 0;
  uint64_t semaphore_offset = 0;
  std::vector<Exit> exits;  // Of a return that is probed by uprobes.
  // Of a UprobeStub, and of its trigger: 16 or 17, and the trigger's link address.
  uint32_t selector_register = 0;
  uint64_t trigger_address = 0;
};

// What makes a site's handler run, for code that needs no more of the site than that.
enum class Trigger : uint8_t {
  Begin,
  End,
  Error,
  Timer,
  ProcfsFile,
  StandardInput,
  KernelEntry,  // A kprobe, on any instruction.
  KernelReturn,
  Tracepoint,  // A raw one.
  Event,       // A tracepoint, with the fields that it records.
  Profile,
  UserEntry,  // On any instruction of a program.
  UserReturn,
};

constexpr bool in_kernel(Trigger trigger) { return trigger >= Trigger::KernelEntry; }
// The agent runs such a handler by itself, while the kernel's probes are live.
constexpr bool runs_between_hits(Trigger trigger) {
  return trigger > Trigger::Error && !in_kernel(trigger);
}

// What the kernel is known to be doing at a site.
enum class ExecutionContext : uint8_t {
  Any,         // It may be serving an interrupt.
  Process,     // It is running the current thread.
  SystemCall,  // And that is in a system call, not in the middle of a context switch.
};

struct Site {
  std::variant<Lifetime, Timer, ProcfsFile, StandardInput, Kprobe, Tracepoint, Profile, UserProbe>
      kind;
  std::string point;       // pp(): the resolved probe point.
  std::string name;        // pn(): the probe point as the script names it.
  std::string function;    // ppfunc()
  bool optional = false;   // A wildcard found it, so the run goes on if the kernel refuses it.
  bool skips_own = false;  // Hits in the agent and the processes of its link are left out.
  bool needs_user_stack = false;
  bool serves_return = false;  // An entry whose handler only saves values for a return probe.
  // The kprobe or uprobe by which stubs enter the kernel. Its handler has no code of its own.
  bool is_stub_trigger = false;
  ExecutionContext context = ExecutionContext::Any;

  // Each is null if the site is of another kind.
  template <class Kind>
  const Kind* as() const {
    return std::get_if<Kind>(&kind);
  }
  template <class Kind>
  Kind* as() {
    return std::get_if<Kind>(&kind);
  }
  const Kprobe* kprobe() const { return as<Kprobe>(); }
  Kprobe* kprobe() { return as<Kprobe>(); }
  const UserProbe* user() const { return as<UserProbe>(); }
  UserProbe* user() { return as<UserProbe>(); }

  Trigger trigger() const;
  bool is_entry() const { return is_at(Position::Entry); }
  bool is_return() const { return is_at(Position::Return); }
  bool uses(Mechanism mechanism) const { return user() && user()->mechanism == mechanism; }
  // Its hits come through a uprobe: its own, or the trigger of its stub.
  bool is_uprobe() const { return user() && !uses(Mechanism::KprobeStub); }
  bool is_stub() const { return user() && !uses(Mechanism::Uprobe); }
  bool never_in_interrupt() const { return user() || context != ExecutionContext::Any; }
  // The tracepoint that it is on or stands in for. Empty if there is none.
  std::string_view tracepoint() const;
  // Bytes in a pointer of the probed program, or 0 if it is not in one.
  uint32_t user_word_size() const;
  // Equal for the sites that one probe in the kernel can serve.
  std::string probe_key() const;
  // Whether every enum is in range and the parts agree. Decoding checks neither.
  bool is_well_formed() const;

 private:
  bool is_at(Position position) const {
    return kprobe() ? kprobe()->position == position : user() && user()->position == position;
  }
};

}  // namespace boardtap::wire
