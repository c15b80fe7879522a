#include "report/live/call_records.h"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>

#include "arch/host/system_call_table.h"
#include "base/failure.h"

namespace boardtap::report {
namespace {

constexpr size_t kMaxRecordLength = 1 << 16;

// A thread is noted before it first runs and dropped as it ends, so the array needs no lock.
constexpr const char* kFollowing = R"(
global __followed[8192] @unlocked
@define wanted %( (pid() == target() || tid() == target() || tid() in __followed) %)
probe kernel.event("sched:sched_process_fork") {
  if (!@wanted) next
  __followed[$child_pid] = 1
  printf("F%x %x %x%c", __now(), pid(), $child_pid, 0)
}
probe kernel.event("sched:sched_process_exec") {
  if ($old_pid == tid() || !($old_pid in __followed)) next
  delete __followed[$old_pid]
  __followed[tid()] = 1
}
probe kernel.event("sched:sched_process_exit") {
  if (@wanted) printf("X%x %x %x%c", __now(), pid(), tid(), 0)
  delete __followed[tid()]
}
)";

constexpr const char* kEveryone = "@define wanted %( 1 %)\n";

// The path may not have been in memory at the entry, and is gone at the return.
constexpr const char* kExec = R"(
probe kernel.event("sched:sched_process_exec") {
  if (@wanted) printf("P%x %x %x%c%s%c", __now(), $old_pid, tid(), 0, kernel_string($filename), 0)
}
)";

constexpr const char* kTick = R"(probe timer.ms(300) { printf("T%x%c", __now(), 0) })";

// In the kernel, this count takes in the calls whose records are lost.
constexpr const char* kTotal = R"(
global __calls_made
probe end { printf("N%x%c", __calls_made, 0) }
)";

[[noreturn]] void refuse() { throw Failure("the board sent a malformed record of a system call"); }

size_t texts_of(CallRecord::Kind kind) {
  using enum CallRecord::Kind;
  if (kind == Entry || kind == Return) return 1 + wire::kCallSlots;
  if (kind != Exec && kind != Fork && kind != Exit && kind != Tick && kind != Total) refuse();
  return kind == Exec ? 1 : 0;
}

void read_numbers(std::string_view text, CallRecord& record) {
  const auto next = [&]() -> int64_t {
    if (text.empty()) return 0;
    uint64_t number = 0;
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number, 16);
    if (error != std::errc()) refuse();
    text.remove_prefix(std::min<size_t>(end - text.data() + 1, text.size()));
    return static_cast<int64_t>(number);
  };
  record.time = next();
  for (int64_t* field : {&record.pid, &record.tid, &record.key}) *field = next();
  for (int64_t& word : record.words) word = next();
  record.result = next();
}

}  // namespace

std::string CallScript::text() const {
  std::string script = follows_target ? kFollowing : kEveryone;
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
    script += fmt::format("probe {} {{ if (@wanted) {{ {}__call_print({}, {}) }} }}\n",
                          points.substr(2), is_return ? "" : "__calls_made++; ",
                          int{is_return ? 'R' : 'E'}, reads_arguments ? "__call_reads" : "0");
  }
  return script + kExec + kTotal + (ticks ? kTick : "");
}

wire::CallValues CallRecord::values() const {
  wire::CallValues values{words, result};
  std::ranges::copy(slots, values.slots.begin());
  return values;
}

std::optional<CallRecord> take_call_record(std::string_view& bytes) {
  if (bytes.empty()) return std::nullopt;
  CallRecord record{static_cast<CallRecord::Kind>(bytes[0])};
  const size_t texts = texts_of(record.kind);
  std::vector<std::string_view> parts;
  size_t at = 1;
  while (parts.size() <= texts) {
    const size_t end = bytes.find('\0', at);
    if (end == std::string_view::npos) {
      if (bytes.size() > kMaxRecordLength) refuse();
      return std::nullopt;
    }
    parts.push_back(bytes.substr(at, end - at));
    at = end + 1;
  }
  read_numbers(parts[0], record);
  if (texts == 1) record.slots[0] = "=" + std::string(parts[1]);
  if (texts > 1) record.command = parts[1];
  for (size_t i = 2; i < parts.size(); i++) record.slots[i - 2] = parts[i];
  bytes.remove_prefix(at);
  return record;
}

}  // namespace boardtap::report
