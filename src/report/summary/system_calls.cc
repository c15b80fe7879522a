// Counts, errors and times of system calls.
#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <unordered_map>

#include "report/calls.h"
#include "report/summary/table.h"

namespace boardtap::report {
namespace {

constexpr int64_t kMaxErrno = 4095;

struct Totals {
  uint64_t calls = 0;
  uint64_t errors = 0;
  Durations times;
};

// What sigreturn returns is a register of the interrupted program.
bool has_failed(const Call& call) {
  return call.result < 0 && call.result >= -kMaxErrno && !call.name.ends_with("sigreturn");
}

}  // namespace

void write_system_calls(const Source& source, const Style& style, Output& out) {
  Calls calls(source.trace);
  if (!calls.has_raw() && !calls.has_own()) {
    refuse_without("syscalls", "raw_syscalls:sys_enter", "syscalls");
  }
  const LossTimes losses(source.trace);
  std::map<std::string, Totals, std::less<>> by_name;
  std::unordered_map<uint32_t, Totals*> entered;  // Null where the entry is not selected.
  uint64_t unsure = 0;

  for (Walk walk(source.trace); walk.next();) {
    const bool is_selected = source.gaps.follow(walk);
    const Event* event = walk.event();
    const Call* call = event != nullptr ? calls.follow(*event) : nullptr;
    if (call == nullptr || call->is_raw != calls.has_raw()) continue;
    Totals*& totals = entered[event->tid];
    if (call->is_entry) {
      totals = nullptr;
      if (!is_selected) continue;
      totals =
          &by_name[call->name.empty() ? fmt::format("#{}", call->number) : std::string(call->name)];
      ++totals->calls;
    } else if (totals != nullptr && call->entered) {
      if (losses.overlap(*call->entered, event->time)) {
        ++unsure;
        continue;
      }
      totals->errors += has_failed(*call) ? 1 : 0;
      totals->times.add(*call->entered, event->time);
    }
  }

  std::vector<std::pair<std::string, Totals>> rows(by_name.begin(), by_name.end());
  std::ranges::stable_sort(rows, std::greater(), [](const auto& row) {
    return std::pair(row.second.times.total, row.second.calls);
  });
  Table table("syscall", "System calls",
              with_duration_columns({{"name", "NAME"}, {"count", "CALLS"}, {"errors", "ERRORS"}}));
  for (const auto& [name, totals] : rows) {
    table.add({Cell::words(name), Cell::count(totals.calls),
               totals.times.count != 0 ? Cell::count(totals.errors) : Cell{}},
              totals.times.cells());
  }
  if (unsure != 0) {
    table.note(fmt::format(
        "Calls whose time and result are left out because events were lost meanwhile: {}.",
        unsure));
  }
  table.write(style, out);
}

}  // namespace boardtap::report
