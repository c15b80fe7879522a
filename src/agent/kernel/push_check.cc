#include "agent/kernel/push_check.h"

#include <unistd.h>

#include <string>

#include "agent/kernel/features.h"
#include "agent/kernel/instance.h"
#include "agent/kernel/require_tracefs.h"
#include "agent/kernel/symbols.h"
#include "arch/push_emulation.h"
#include "base/parse.h"

namespace boardtap::agent {
namespace {

constexpr uint64_t kBufferSize = 8 << 10;

// The bytes that `event` fetches whenever a thread is renamed.
Result<std::string> fetch_once(const linux::Tracefs& tracefs, const std::string& event,
                               uint32_t cpus) {
  Instance instance(tracefs, "check");
  BOARDTAP_TRY(instance.create(cpus, kBufferSize));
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

// An event probe sits on a tracepoint, and so emulates no instruction.
Result<std::string> read_code(const linux::Tracefs& tracefs, int64_t offset, uint32_t cpus) {
  const Result<uint64_t> text = kernel_text_address();
  BOARDTAP_TRY(text);
  const std::string event = "boardtap/check" + std::to_string(::getpid());
  BOARDTAP_TRY(tracefs.append("dynamic_events", "e:" + event + " task/task_rename +0(\\" +
                                                    hexadecimal(*text + offset) + "):x8[" +
                                                    std::to_string(arch::kEmulationSize) + "]"));
  Result<std::string> code = fetch_once(tracefs, event, cpus);
  (void)tracefs.append("dynamic_events", "-:" + event);
  return code;
}

}  // namespace

Status check_push_emulation(int64_t emulation, uint32_t cpus) {
  const Result<linux::Tracefs> tracefs = require_tracefs();
  BOARDTAP_TRY(tracefs);
  // Event probes came with Linux 5.15, and the fault with 5.18.
  if (tracefs->documents("kprobe_events") && !tracefs->documents("<attached-event>")) return ok();

  constexpr const char* kAdvice =
      "give its vmlinux with -r, and the functions that are safe can be probed, though not a "
      "module's; or build it with CFLAGS_actions-thumb.o=-ffixed-r7";
  const Result<std::string> code = read_code(*tracefs, emulation, cpus);
  if (!code) {
    return Error{
        "cannot tell whether a kprobe would panic this Thumb-2 kernel: " + code.error().message,
        kAdvice};
  }
  if (arch::is_sound_emulation(*code)) return ok();
  return Error{"a kprobe on a 16-bit push instruction would panic this Thumb-2 kernel", kAdvice};
}

}  // namespace boardtap::agent
