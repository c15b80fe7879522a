#include "agent/process/thread_events.h"

#include <algorithm>

namespace boardtap::agent::capture {
namespace {

using Kind = ThreadEvent::Kind;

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
  if (name == nullptr) return ok();
  const Result<linux::Field> found = format.field(name);
  BOARDTAP_TRY(found);
  field = *found;
  return ok();
}

}  // namespace

Status ThreadEvents::create(uint32_t cpus, uint64_t buffer_size) {
  cpus_ = cpus;
  return instance_.create(cpus, buffer_size);
}

Status ThreadEvents::watch(Kind kind, const std::string& probe) {
  const auto& names = kEvents[static_cast<size_t>(kind)];
  const std::string event = names.event != nullptr ? names.event : probe;
  const Result<linux::EventFormat> format = instance_.format(event);
  BOARDTAP_TRY(format);
  Layout& layout = layouts_[static_cast<size_t>(kind)];
  layout.event = format->id;
  BOARDTAP_TRY(find_field(*format, names.tid, layout.tid));
  BOARDTAP_TRY(find_field(*format, names.text, layout.text));
  BOARDTAP_TRY(find_field(*format, names.clone_flags, layout.clone_flags));
  if (kind == Kind::Renamed) {
    BOARDTAP_TRY(renames_.read_format(*format));
    renames_.listen(cpus_);
  }
  return instance_.enable(event);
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

}  // namespace boardtap::agent::capture
