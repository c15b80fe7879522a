#include "agent/sources/recorder/thread_watch.h"

#include <unistd.h>

#include <iterator>

#include "agent/sources/recorder/program_class.h"

namespace boardtap::agent::record {
namespace {

using capture::Field;
using Kind = wire::ThreadChange::Kind;

constexpr uint64_t kBufferSize = 256 << 10;
constexpr size_t kMaxAtOnce = 1024;

// The name is one that the next run sweeps up, and that no probe of a script has.
std::string compat_probe() { return "boardtap/bt" + std::to_string(::getpid()) + "compat"; }

uint32_t number_in(const capture::Record& record, const Field& field) {
  return static_cast<uint32_t>(capture::number_at(record.bytes, field.offset, field.size));
}

}  // namespace

void ThreadWatch::plan_undo(std::vector<UndoStep>& steps, bool for_compat) const {
  steps.push_back({UndoStep::Action::RemoveFolder, instance_.folder()});
  // Old kernels log the removal of a probe that is not there.
  if (for_compat)
    steps.push_back({UndoStep::Action::Append, "kprobe_events", "-:" + compat_probe()});
}

Status ThreadWatch::start(uint32_t cpus, bool for_compat) {
  BOARDTAP_TRY(instance_.create(cpus, kBufferSize));
  BOARDTAP_TRY(watch(Kind::Born, "task/task_newtask", "comm"));
  BOARDTAP_TRY(watch(Kind::Renamed, "task/task_rename", "newcomm"));
  renames_.listen(cpus);
  BOARDTAP_TRY(watch(Kind::Executed, "sched/sched_process_exec", "filename"));
  if (for_compat) BOARDTAP_TRY(watch_compat());
  return instance_.record(true);
}

Status ThreadWatch::watch_compat() {
  // Only the exec of a 32-bit program calls this function, which had the second name before 5.2.
  for (const char* name : {" aarch32_setup_additional_pages", " aarch32_setup_vectors_page"}) {
    if (!tracefs_.append("kprobe_events", "p:" + compat_probe() + name)) continue;
    sees_compat_ = true;
    return watch(Kind::Compat, compat_probe(), "");
  }
  sees_compat_ = lacks_compat();
  reads_programs_ = !sees_compat_;
  return ok();
}

Status ThreadWatch::watch(Kind kind, const std::string& event, const char* name_field) {
  const Result<capture::EventFormat> format = instance_.format(event);
  BOARDTAP_TRY(format);
  Source& source = sources_[static_cast<size_t>(kind)];
  source.event = format->id;
  // An event with no pid of its own speaks of the thread that is running.
  for (const Field& field : format->fields) {
    if (field.name == "common_pid" || field.name == "pid") source.tid = field;
    if (field.name == "clone_flags") source.clone_flags = field;
    if (field.name == name_field) source.name = field;
  }
  if (kind == Kind::Renamed) BOARDTAP_TRY(renames_.read_format(*format));
  return instance_.enable(event);
}

void ThreadWatch::add(Kind kind, const capture::Record& record,
                      std::vector<wire::ThreadChange>& changes) {
  const Source& source = sources_[static_cast<size_t>(kind)];
  wire::ThreadChange change{
      kind, static_cast<int64_t>(record.time),
      kind == Kind::Renamed ? renames_.thread_of(record) : number_in(record, source.tid),
      record.thread(), number_in(record, source.clone_flags)};
  if (kind != Kind::Executed) {
    change.name = capture::text_at(record.bytes, source.name.offset, source.name.size);
  } else if (reads_programs_) {
    const capture::Location file(record.bytes, source.name.offset);
    const uint32_t word_size = word_size_of_program(
        change.tid, std::string(capture::text_at(record.bytes, file.offset, file.size)));
    if (word_size == 0) {
      unsized_++;
    } else {
      changes.push_back({word_size == 4 ? Kind::Compat : Kind::Wide, change.time, change.tid});
    }
  }
  changes.push_back(std::move(change));
}

Result<std::vector<wire::ThreadChange>> ThreadWatch::take(int64_t until) {
  for (capture::Stream& stream : instance_.streams()) {
    if (stream.front() == nullptr) BOARDTAP_TRY(stream.advance());
  }
  std::vector<wire::ThreadChange> changes;
  while (changes.size() < kMaxAtOnce) {
    capture::Stream* oldest = nullptr;
    int64_t time = until;
    for (capture::Stream& stream : instance_.streams()) {
      if (stream.front() == nullptr || static_cast<int64_t>(stream.front()->time) > time) continue;
      oldest = &stream;
      time = static_cast<int64_t>(stream.front()->time);
    }
    if (oldest == nullptr) break;
    const capture::Record& record = *oldest->front();
    for (size_t kind = 0; kind < std::size(sources_); kind++) {
      if (sources_[kind].event == record.event()) add(static_cast<Kind>(kind), record, changes);
    }
    BOARDTAP_TRY(oldest->advance());
  }
  return changes;
}

}  // namespace boardtap::agent::record
