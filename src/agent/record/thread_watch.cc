#include "agent/record/thread_watch.h"

#include <unistd.h>

#include <iterator>

namespace boardtap::agent::record {
namespace {

using capture::Field;
using Kind = wire::ThreadChange::Kind;

constexpr uint64_t kBufferSize = 256 << 10;
constexpr size_t kMostAtOnce = 1024;

// The name is one that the next run sweeps up, and that no probe of a script has.
std::string compat_probe() { return "boardtap/bt" + std::to_string(::getpid()) + "compat"; }

uint32_t number_in(const capture::Record& record, const Field& field) {
  return static_cast<uint32_t>(capture::number_at(record.bytes, field.offset, field.size));
}

}  // namespace

void ThreadWatch::plan_undo(std::vector<UndoStep>& steps) const {
  steps.push_back({UndoStep::Action::RemoveFolder, instance_.folder()});
  steps.push_back({UndoStep::Action::Append, "kprobe_events", "-:" + compat_probe()});
}

Status ThreadWatch::start(uint32_t cpus, bool for_compat) {
  BOARDTAP_TRY(instance_.create(cpus, kBufferSize));
  BOARDTAP_TRY(watch(Kind::Born, "task/task_newtask", "comm"));
  BOARDTAP_TRY(watch(Kind::Renamed, "task/task_rename", "newcomm"));
  BOARDTAP_TRY(watch(Kind::Executed, "sched/sched_process_exec", ""));
  // Only the exec of a 32-bit program calls this.
  if (for_compat &&
      tracefs_.append("kprobe_events", "p:" + compat_probe() + " aarch32_setup_additional_pages")) {
    BOARDTAP_TRY(watch(Kind::Compat, compat_probe(), ""));
  }
  return instance_.record(true);
}

bool ThreadWatch::sees_compat() const {
  return sources_[static_cast<size_t>(Kind::Compat)].event != 0;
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
  return instance_.enable(event);
}

Result<std::vector<wire::ThreadChange>> ThreadWatch::take(int64_t until) {
  for (capture::Stream& stream : instance_.streams()) {
    if (stream.front() == nullptr) BOARDTAP_TRY(stream.advance());
  }
  std::vector<wire::ThreadChange> changes;
  while (changes.size() < kMostAtOnce) {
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
      const Source& source = sources_[kind];
      if (source.event != record.event()) continue;
      changes.push_back(
          {static_cast<Kind>(kind), time, number_in(record, source.tid), record.thread(),
           number_in(record, source.clone_flags),
           std::string(capture::text_at(record.bytes, source.name.offset, source.name.size))});
    }
    BOARDTAP_TRY(oldest->advance());
  }
  return changes;
}

}  // namespace boardtap::agent::record
