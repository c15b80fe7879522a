#include "agent/process/threads.h"

#include <sched.h>
#include <unistd.h>

#include <algorithm>

#include "agent/core/liveness.h"
#include "linux/proc.h"

namespace boardtap::agent::capture {
namespace {

constexpr uint64_t kBufferSize = 128 << 10;

constexpr size_t kMaxLeaving = 256;

}  // namespace

Result<EventFormat> Threads::watch(const char* event, Change& change) {
  Result<EventFormat> format = instance_.format(event);
  BOARDTAP_TRY(format);
  const Result<Field> tid = format->field("pid");
  BOARDTAP_TRY(tid);
  const Result<Field> name = format->field("comm");
  BOARDTAP_TRY(name);
  change = {format->id, *tid, *name};
  BOARDTAP_TRY(instance_.enable(event));
  return format;
}

Status Threads::watch_renames(uint32_t cpus) {
  const char* const event = "task/task_rename";
  const Result<EventFormat> format = instance_.format(event);
  BOARDTAP_TRY(format);
  BOARDTAP_TRY(renames_.read_format(*format));
  renames_.listen(cpus);
  renamed_ = {.event = format->id, .name = *format->field("newcomm")};
  return instance_.enable(event);
}

// A freed thread's id can still be in use. Before Linux 5.8, a thread that calls execve takes its
// leader's id and the leader is freed under that same id.
void Threads::forget_later(uint32_t tid) {
  leaving_.push_back(tid);
  if (leaving_.size() <= kMaxLeaving) return;
  const uint32_t oldest = leaving_.front();
  leaving_.pop_front();
  const bool is_alive = ::access(linux::proc_path(oldest, "").c_str(), F_OK) == 0;
  if (!is_alive) threads_.erase(oldest);
}

// The events come first, so that no thread falls between them and the listing.
Status Threads::start(uint32_t cpus, bool with_names) {
  with_names_ = with_names;
  BOARDTAP_TRY(instance_.create(cpus, kBufferSize));
  const Result<EventFormat> birth = watch("task/task_newtask", born_);
  BOARDTAP_TRY(birth);
  const Result<Field> flags = birth->field("clone_flags");
  BOARDTAP_TRY(flags);
  clone_flags_ = *flags;
  BOARDTAP_TRY(watch("sched/sched_process_free", freed_));
  if (with_names) BOARDTAP_TRY(watch_renames(cpus));
  BOARDTAP_TRY(instance_.record(true));
  for (const uint32_t pid : linux::process_ids()) {
    keep_alive();
    for (const uint32_t tid : linux::thread_ids(pid)) add(pid, tid);
  }
  return ok();
}

const Threads::Thread& Threads::add(uint32_t pid, uint32_t tid) {
  return threads_[tid] = {pid, with_names_ ? linux::thread_name(tid) : "", pid};
}

void Threads::apply(const Record& record) {
  const auto number = [&](const Field& field) {
    return static_cast<uint32_t>(number_at(record.bytes, field.offset, field.size));
  };
  const auto text = [&](const Field& field) {
    return std::string(text_at(record.bytes, field.offset, field.size));
  };
  if (record.event() == freed_.event) {
    forget_later(number(freed_.tid));
  } else if (record.event() == renamed_.event) {
    const auto thread = threads_.find(renames_.thread_of(record));
    if (thread != threads_.end()) thread->second.name = text(renamed_.name);
  } else if (record.event() == born_.event) {
    const uint32_t tid = number(born_.tid);
    const Thread* parent = find(record.thread(), 0);
    if ((number(clone_flags_) & CLONE_THREAD) == 0) {
      threads_[tid] = {tid, text(born_.name), parent != nullptr ? parent->ancestor : tid};
    } else if (parent != nullptr) {
      threads_[tid] = {parent->pid, text(born_.name), parent->ancestor};
    } else {
      threads_.erase(tid);
    }
  }
}

const Threads::Thread* Threads::find(uint32_t tid, uint32_t cpu) {
  if (tid == 0) {
    if (with_names_) idle_.name = "swapper/" + std::to_string(cpu);
    return &idle_;
  }
  if (const auto known = threads_.find(tid); known != threads_.end()) return &known->second;
  const auto pid = static_cast<uint32_t>(linux::status_number(tid, "Tgid"));
  return pid != 0 ? &add(pid, tid) : nullptr;
}

}  // namespace boardtap::agent::capture
