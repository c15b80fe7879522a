#include "report/live/call_script.h"

#include <fmt/core.h>

#include <algorithm>

#include "arch/host/system_call_table.h"

namespace boardtap::report {
namespace {

// With this mask, the compiler knows that a field is as narrow as tid(), and can index by it.
constexpr const char* kThreads = R"(
@define child %( ($child_pid & 0xffffffff) %)
@define before_exec %( ($old_pid & 0xffffffff) %)
)";

// A thread is noted before it first runs and dropped as it ends, so the array needs no lock.
constexpr const char* kFollowing = R"(
global __followed[8192] @unlocked
@define wanted %( (pid() == target() || tid() == target() || tid() in __followed) %)
probe kernel.event("sched:sched_process_fork") {
  if (!@wanted) next
  __followed[@child] = 1
  if (@tells) printf("F   %4b%8b", @child, __now())
}
probe kernel.event("sched:sched_process_exec") {
  if (@before_exec == tid() || !(@before_exec in __followed)) next
  delete __followed[@before_exec]
  __followed[tid()] = 1
}
probe kernel.event("sched:sched_process_exit") {
  if (@tells && @wanted) printf("X   %4b%8b", tid(), __now())
  delete __followed[tid()]
}
)";

constexpr const char* kEveryone = "@define wanted %( 1 %)\n";

// The path may not have been in memory at the entry, and is gone at the return.
constexpr const char* kExec = R"(
probe kernel.event("sched:sched_process_exec") {
  if (@wanted) printf("P   %4b%8b%4b%s%c", tid(), __now(), @before_exec, kernel_string($filename), 0)
}
)";

constexpr const char* kTick = R"(probe timer.ms(300) { printf("T   %4b%8b", 0, __now()) })";

constexpr const char* kListing = R"(
global __calls_made
@define enter %( if (@wanted) __call_send_entry(__call_reads) %)
@define leave %( if (@wanted) __call_send_return(__call_reads) %)
probe end { printf("N   %4b%8b", 0, __calls_made) }
)";

// A thread that calls exec takes the first one's id, so its call ends at the tracepoint. The sums
// go out each second, so that a board that dies does not take them all with it.
constexpr const char* kSums = R"(
global __began[8192] @unlocked
global __making[8192] @unlocked
global __calls, __times, __errors
@define enter %(
  if (!@wanted) next
  @note_thread
  __calls[@__call_key]++
  __making[tid()] = @__call_key
  __began[tid()] = __now()
%)
@define leave %(
  since = __began[tid()]
  if (!since) next
  __times[@__call_key] <<< __now() - since
  if (errno_p(retval)) __errors[@__call_key]++
  delete __began[tid()]
%)
probe kernel.event("sched:sched_process_exec") {
  if (@before_exec == tid()) next
  since = __began[@before_exec]
  if (since) __times[__making[@before_exec]] <<< __now() - since
  delete __began[@before_exec]
  delete __making[@before_exec]
}
probe kernel.event("sched:sched_process_exit") {
  delete __began[tid()]
  delete __making[tid()]
}
probe timer.s(1), end {
  foreach (calls = key in __calls) printf("S   %4b%8b%4b%8b%8b%8b%8b%8b", 0, 0, key, calls, 0, 0, 0, 0)
  foreach (key in __times) {
    printf("S   %4b%8b%4b%8b%8b%8b%8b%8b", 0, 0, key, 0, __errors[key], @count(__times[key]),
           @sum(__times[key]), @max(__times[key]))
  }
  delete __calls
  delete __times
  delete __errors
}
)";

// No entries are printed that would tell of the threads that a running process already has.
constexpr const char* kNoteThread = R"(
@define note_thread %(
  if (!(tid() in __followed)) { __followed[tid()] = 1; printf("F   %4b%8b", tid(), __now()) }
%)
)";

}  // namespace

std::string CallScript::text() const {
  // Sums need news of threads only to see a running process end.
  const bool tells = !sums || ticks;
  std::string script = fmt::format("@define tells %( {} %)\n", int{tells}) + kThreads +
                       (follows_target ? kFollowing : kEveryone);
  // A script that prints from the kernel also leaves out the hits of the agent and its link.
  if (!sums || !follows_target) script += kExec;
  if (sums) script += tells ? kNoteThread : "@define note_thread %( %)\n";
  script += sums ? kSums : kListing;
  // If not, a board is to say that it has none of them.
  const bool is_everywhere = std::ranges::all_of(arch::architectures(), [&](const auto* cpu) {
    return std::ranges::any_of(arch::system_calls(cpu->cpu), [&](const auto& call) {
      return std::ranges::find(calls, call.name) != calls.end();
    });
  });
  for (const bool is_return : {false, true}) {
    const char* end = is_return ? ".return?" : is_everywhere ? "?" : "";
    std::string points = calls.empty() ? fmt::format(", syscall.*{}", end) : "";
    for (const std::string& call : calls) points += fmt::format(", syscall.{}{}", call, end);
    // A handler of its own stays in the kernel, where it counts the calls whose records are lost
    // too.
    if (!sums && !is_return)
      script += fmt::format("probe {} {{ if (@wanted) __calls_made++ }}\n", points.substr(2));
    script += fmt::format("probe {} {{ @{} }}\n", points.substr(2), is_return ? "leave" : "enter");
  }
  return script + (ticks ? kTick : "");
}

}  // namespace boardtap::report
