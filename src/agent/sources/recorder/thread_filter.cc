#include "agent/sources/recorder/thread_filter.h"

#include <algorithm>

#include "base/clock.h"
#include "linux/page_builder.h"
#include "linux/trace_page.h"

namespace boardtap::agent::recorder {
namespace {

// The pages' clock can drift from that of the births. No id is used twice within this time.
constexpr int64_t kClockSlack = 100 * kMillisecond;
constexpr size_t kMaxTurns = 8;

}  // namespace

void ThreadFilter::keep_family(const std::vector<uint32_t>& threads) {
  keeps_listed_ = true;
  for (const uint32_t tid : threads) listed_[tid] = {INT64_MIN};
}

void ThreadFilter::apply_to(const std::string& name, const linux::EventFormat& format) {
  const bool wakes = name == "sched/sched_waking" || name.starts_with("sched/sched_wakeup");
  const Result<linux::Field> other = format.field(wakes ? "pid" : "next_pid");
  events_[format.id] = other && (wakes || name == "sched/sched_switch") ? *other : linux::Field{};
}

bool ThreadFilter::is_listed(uint32_t tid, int64_t time) const {
  const auto found = listed_.find(tid);
  if (found == listed_.end()) return false;
  return (std::ranges::upper_bound(found->second, time) - found->second.begin()) % 2 != 0;
}

void ThreadFilter::note(const wire::ThreadChange& change, int64_t to_page_clock) {
  if (!keeps_listed_ || change.kind != wire::ThreadChange::Kind::Born) return;
  const int64_t time = change.time + to_page_clock;
  if (is_listed(change.creator, time) == is_listed(change.tid, time)) return;
  std::vector<int64_t>& turns = listed_[change.tid];
  if (turns.size() == kMaxTurns) turns.erase(turns.begin(), turns.begin() + 2);
  turns.push_back(time - kClockSlack);
}

bool ThreadFilter::keeps(const linux::TraceRecord& record) const {
  const auto event = events_.find(record.event());
  if (event == events_.end()) return true;
  const auto time = static_cast<int64_t>(record.time);
  if (is_listed(record.thread(), time)) return keeps_listed_;

  return !keeps_listed_ || is_listed(record.low_word(event->second), time);
}

std::string ThreadFilter::filter(std::string_view pages, const linux::PageFormat& format) const {
  const uint32_t word_size = format.word_size();
  linux::PageRecords records(pages, word_size);
  linux::PageBuilder page(word_size, format.size());
  std::string kept;
  for (std::string_view bytes; records.next(bytes);) {
    if (!keeps({records.time(), bytes}) || page.add(records.time(), bytes)) continue;
    kept += page.trimmed();
    page.add(records.time(), bytes);
  }
  if (!page.empty()) kept += page.trimmed();
  return kept;
}

}  // namespace boardtap::agent::recorder
