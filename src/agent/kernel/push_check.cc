#include "agent/kernel/push_check.h"

#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <string>

#include "agent/core/liveness.h"
#include "agent/kernel/facts.h"
#include "agent/kernel/features.h"
#include "agent/kernel/instance.h"
#include "agent/kernel/kernel_memory.h"
#include "agent/kernel/require_tracefs.h"
#include "agent/kernel/symbols.h"
#include "arch/push_emulation.h"
#include "base/parse.h"

namespace boardtap::agent {
namespace {

constexpr uint64_t kBufferSize = 8 << 10;

// The bytes that `event` fetches whenever a thread is renamed.
Result<std::string> fetch_once(const linux::Tracefs& tracefs, const std::string& event) {
  Instance instance(tracefs, "check");
  BOARDTAP_TRY(instance.create(possible_cpus(), kBufferSize));
  BOARDTAP_TRY(instance.format(event));
  BOARDTAP_TRY(instance.enable(event));
  BOARDTAP_TRY(instance.record(true));
  rename_self();
  BOARDTAP_TRY(instance.record(false));
  BOARDTAP_TRY(instance.set_event(event, "enable", "0"));
  Result<std::string> code = Error{"an event probe recorded nothing"};
  BOARDTAP_TRY(instance.drain([&](const linux::TraceRecord& record) {
    const size_t size = record.bytes.size();
    if (size >= arch::kEmulationSize)
      code = std::string(record.bytes.substr(size - arch::kEmulationSize));
  }));
  return code;
}

// By BPF, or else by an event probe, which sits on a tracepoint and so emulates no instruction.
Result<std::string> read_code(const linux::Tracefs& tracefs, const wire::Anchor& anchor,
                              int64_t offset) {
  const Result<uint64_t> base = AnchorAddresses({&anchor, 1}).at(0);
  BOARDTAP_TRY(base);
  const uint64_t address = arch::code_address(*base + offset);
  if (const Result<KernelMemory> memory = KernelMemory::create())
    return memory->bytes(address, arch::kEmulationSize);
  const std::string event = "boardtap/check" + std::to_string(::getpid());
  BOARDTAP_TRY(tracefs.append("dynamic_events", "e:" + event + " task/task_rename +0(\\" +
                                                    hexadecimal(address) + "):x8[" +
                                                    std::to_string(arch::kEmulationSize) + "]"));
  Result<std::string> code = fetch_once(tracefs, event);
  (void)tracefs.append("dynamic_events", "-:" + event);
  return code;
}

// It is among the agent's own code, since a board may forbid new executable memory.
[[gnu::section(".text.lone_push"), gnu::aligned(4)]] constexpr auto kProbeCode =
    std::to_array(arch::kLonePushProbe);

bool cpu_runs_lone_push() {
  const pid_t child = ::fork();
  if (child == 0) {
    ::signal(SIGILL, ::_exit);
    int stack[2] = {};
    const int found = reinterpret_cast<int (*)(int*, int)>(
        reinterpret_cast<uintptr_t>(&kProbeCode) | 1)(&stack[1], 7);
    ::_exit(found == 7 && stack[0] == 7 ? 0 : 1);
  }
  return child > 0 && wait_for_child(child) == 0;
}

}  // namespace

Status check_lone_push(const linux::Tracefs& tracefs, const wire::Site& site) {
  const wire::Kprobe& kprobe = *site.kprobe();
  if (!kprobe.may_be_on_lone_push) return ok();
  static const bool is_safe = cpu_runs_lone_push();
  if (is_safe) return ok();
  const Result<std::string> code = read_code(tracefs, kprobe.anchor, kprobe.offset);
  if (code && !arch::starts_with_lone_push(*code)) return ok();
  errno = EINVAL;
  return Error{site.point + (code ? " is" : " may be") +
                   " on a push or pop of one register, where a kprobe would crash this Thumb-2 "
                   "kernel on this CPU",
               code ? "probe a caller, or add ? to make the probe point optional"
                    : "the agent cannot read this kernel's code, so give its vmlinux with -r"};
}

Status check_push_emulation(int64_t emulation) {
  const Result<linux::Tracefs> tracefs = require_tracefs();
  BOARDTAP_TRY(tracefs);
  // Event probes came with Linux 5.15, and the fault with 5.18.
  if (tracefs->documents("kprobe_events") && !tracefs->documents("<attached-event>")) return ok();

  constexpr const char* kAdvice =
      "give its vmlinux with -r, and the functions that are safe can be probed, though not a "
      "module's; or build it with CFLAGS_actions-thumb.o=-ffixed-r7";
  const Result<std::string> code = read_code(*tracefs, {}, emulation);
  if (!code) {
    return Error{
        "cannot tell whether a kprobe would panic this Thumb-2 kernel: " + code.error().message,
        kAdvice};
  }
  if (arch::is_sound_emulation(*code)) return ok();
  return Error{"a kprobe on a 16-bit push instruction would panic this Thumb-2 kernel", kAdvice};
}

}  // namespace boardtap::agent
