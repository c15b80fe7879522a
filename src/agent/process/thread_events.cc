#include "agent/process/thread_events.h"

#include <unistd.h>

#include <algorithm>

#include "agent/kernel/own_processes.h"
#include "base/clock.h"
#include "linux/proc.h"

namespace boardtap::agent::process {
namespace {

using Kind = ThreadEvent::Kind;

constexpr size_t kRingSize = 128 << 10;
constexpr size_t kMaxReports = 4096;
// The kernel makes perf's report just after the tracepoint's record, and can be preempted between.
constexpr int64_t kLatestReport = 20 * kMillisecond;
constexpr useconds_t kPause = 500;

// Without perf: only a thread of the same process can be renamed, and /proc may still show which.
uint32_t thread_named(uint32_t creator, std::string_view name) {
  if (linux::thread_name(creator) == name) return creator;
  uint32_t newest = creator;
  for (const uint32_t tid : linux::thread_ids(creator)) {
    if (linux::thread_name(tid) == name) newest = tid;
  }
  return newest;
}

// An event and the fields that it must have, by kind. Renames finds the thread of a rename.
constexpr struct {
  const char* event;
  const char* tid;
  const char* text;
  const char* clone_flags;
} kEvents[] = {{"task/task_newtask", "pid", "comm", "clone_flags"},
               {"task/task_rename", nullptr, "newcomm"},
               {"sched/sched_process_exec", "pid", "filename"},
               {"sched/sched_process_free", "pid"},
               {nullptr, "common_pid"}};

Status find_field(const linux::EventFormat& format, const char* name, linux::Field& field) {
  return name != nullptr ? assign(field, format.field(name)) : ok();
}

}  // namespace

Status Renames::read_format(const linux::EventFormat& format) {
  if (const Result<linux::Field> tid = format.field("pid")) tid_ = *tid;
  return assign(name_, format.field("newcomm"));
}

void Renames::listen(uint32_t cpus) {
  if (tid_ || in_container()) return;  // In a container, perf's ids are not ftrace's.
  perf_event_attr attr = linux::timed_event(PERF_TYPE_SOFTWARE, PERF_COUNT_SW_DUMMY);
  attr.comm = 1;
  auto rings = std::make_unique<PerfRings>();
  if (!rings->open("new names of threads", attr, cpus, kRingSize)) return;
  rings->events().turn(true);
  rings_ = std::move(rings);
}

void Renames::add(Report report) {
  if (reports_.size() == kMaxReports) reports_.pop_front();
  reports_.push_back(std::move(report));
}

std::optional<uint32_t> Renames::take_report(const linux::TraceRecord& record,
                                             std::string_view name) {
  while (linux::PerfRing* ring = rings_ ? rings_->oldest(UINT64_MAX) : nullptr) {
    if (const linux::PerfRecord& front = ring->front(); front.type == PERF_RECORD_COMM) {
      linux::PerfFields fields(front.body);
      fields.next<uint32_t>();
      add({front.time, front.tid, fields.next<uint32_t>(), fields.text()});
    }
    ring->pop();
  }
  const auto found = std::ranges::find_if(reports_, [&](const Report& report) {
    return report.time >= record.time && report.creator == record.thread() && report.name == name;
  });
  if (found == reports_.end()) return std::nullopt;
  const uint32_t tid = found->tid;
  found->time = 0;
  while (!reports_.empty() && reports_.front().time < record.time) reports_.pop_front();
  return tid;
}

uint32_t Renames::thread_of(const linux::TraceRecord& record) {
  if (tid_) return record.low_word(*tid_);
  const std::string_view name = record.text(name_);
  while (true) {
    if (const std::optional<uint32_t> tid = take_report(record, name)) return *tid;
    if (!rings_ || monotonic_ns() > static_cast<int64_t>(record.time) + kLatestReport) break;
    ::usleep(kPause);
  }
  return thread_named(record.thread(), name);
}

Status ThreadEvents::watch(Kind kind, const std::string& probe) {
  const auto& names = kEvents[static_cast<size_t>(kind)];
  const std::string event = names.event != nullptr ? names.event : probe;
  const Result<linux::EventFormat> found = format(event);
  BOARDTAP_TRY(found);
  Layout& layout = layouts_[static_cast<size_t>(kind)];
  layout.event = found->id;
  BOARDTAP_TRY(find_field(*found, names.tid, layout.tid));
  BOARDTAP_TRY(find_field(*found, names.text, layout.text));
  BOARDTAP_TRY(find_field(*found, names.clone_flags, layout.clone_flags));
  if (kind == Kind::Renamed) {
    BOARDTAP_TRY(renames_.read_format(*found));
    renames_.listen(cpus());
  }
  return enable(event);
}

std::optional<ThreadEvent> ThreadEvents::decode(const linux::TraceRecord& record) {
  const Layout* layout = std::ranges::find(layouts_, record.event(), &Layout::event);
  if (layout == std::end(layouts_)) return std::nullopt;
  ThreadEvent event{static_cast<Kind>(layout - layouts_), record.low_word(layout->tid),
                    record.low_word(layout->clone_flags), record.text(layout->text)};
  if (event.kind == Kind::Renamed) event.tid = renames_.thread_of(record);
  if (event.kind == Kind::Executed) {
    const linux::DataLoc path(record.bytes, layout->text.offset);
    event.text = linux::text_at(record.bytes, path.offset, path.size);
  }
  return event;
}

}  // namespace boardtap::agent::process
