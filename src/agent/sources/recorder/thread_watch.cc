#include "agent/sources/recorder/thread_watch.h"

#include <unistd.h>

#include "agent/sources/recorder/program_class.h"

namespace boardtap::agent::recorder {
namespace {

using Event = process::ThreadEvent::Kind;
using Kind = wire::ThreadChange::Kind;

constexpr uint64_t kBufferSize = 256 << 10;
constexpr size_t kMaxAtOnce = 1024;

// The name is one that the next run sweeps up, and that no probe of a script has.
std::string compat_probe() { return "boardtap/bt" + std::to_string(::getpid()) + "compat"; }

}  // namespace

void ThreadWatch::plan_undo(std::vector<UndoStep>& steps, bool for_compat) const {
  steps.push_back({UndoStep::Action::RemoveFolder, events_.folder()});
  // Old kernels log the removal of a probe that is not there.
  if (for_compat)
    steps.push_back({UndoStep::Action::Append, "kprobe_events", "-:" + compat_probe()});
}

Status ThreadWatch::start(uint32_t cpus, bool for_compat) {
  BOARDTAP_TRY(events_.create(cpus, kBufferSize));
  for (const Event kind : {Event::Born, Event::Renamed, Event::Executed})
    BOARDTAP_TRY(events_.watch(kind));
  if (for_compat) BOARDTAP_TRY(watch_compat());
  return events_.record(true);
}

Status ThreadWatch::watch_compat() {
  // Only the exec of a 32-bit program calls this function, which had the second name before 5.2.
  for (const char* name : {" aarch32_setup_additional_pages", " aarch32_setup_vectors_page"}) {
    if (!tracefs_.append("kprobe_events", "p:" + compat_probe() + name)) continue;
    sees_compat_ = true;
    return events_.watch(Event::Marked, compat_probe());
  }
  sees_compat_ = lacks_compat();
  reads_programs_ = !sees_compat_;
  return ok();
}

void ThreadWatch::add(const linux::TraceRecord& record, std::vector<wire::ThreadChange>& changes) {
  const std::optional<process::ThreadEvent> event = events_.decode(record);
  if (!event) return;
  const Kind kind = event->kind == Event::Born       ? Kind::Born
                    : event->kind == Event::Renamed  ? Kind::Renamed
                    : event->kind == Event::Executed ? Kind::Executed
                                                     : Kind::Compat;
  wire::ThreadChange change{kind, static_cast<int64_t>(record.time), event->tid, record.thread(),
                            event->clone_flags};
  if (kind != Kind::Executed) {
    change.name = event->text;
  } else if (reads_programs_) {
    const uint32_t word_size = word_size_of_program(change.tid, std::string(event->text));
    if (word_size == 0) {
      unsized_++;
    } else {
      changes.push_back(
          {word_size < sizeof(void*) ? Kind::Compat : Kind::Wide, change.time, change.tid});
    }
  }
  changes.push_back(std::move(change));
}

Result<std::vector<wire::ThreadChange>> ThreadWatch::take(int64_t until) {
  for (Stream& stream : events_.streams()) {
    if (stream.front() == nullptr) BOARDTAP_TRY(stream.advance());
  }
  std::vector<wire::ThreadChange> changes;
  while (changes.size() < kMaxAtOnce) {
    Stream* oldest = instance().oldest();
    if (oldest == nullptr || static_cast<int64_t>(oldest->front()->time) > until) break;
    add(*oldest->front(), changes);
    BOARDTAP_TRY(oldest->advance());
  }
  return changes;
}

}  // namespace boardtap::agent::recorder
