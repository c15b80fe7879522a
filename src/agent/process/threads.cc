#include "agent/process/threads.h"

#include <sched.h>
#include <unistd.h>

#include "agent/core/liveness.h"
#include "linux/proc.h"

namespace boardtap::agent::process {
namespace {

using Kind = ThreadEvent::Kind;

constexpr uint64_t kBufferSize = 128 << 10;

constexpr size_t kMaxLeaving = 256;

}  // namespace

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
  BOARDTAP_TRY(events_.create(cpus, kBufferSize));
  BOARDTAP_TRY(events_.watch(Kind::Born));
  BOARDTAP_TRY(events_.watch(Kind::Freed));
  if (with_names) BOARDTAP_TRY(events_.watch(Kind::Renamed));
  BOARDTAP_TRY(instance().record(true));
  for (const uint32_t pid : linux::process_ids()) {
    keep_alive();
    for (const uint32_t tid : linux::thread_ids(pid)) add(pid, tid);
  }
  return ok();
}

const linux::Thread& Threads::add(uint32_t pid, uint32_t tid) {
  return threads_.set(tid, {pid, with_names_ ? linux::thread_name(tid) : "", pid});
}

void Threads::apply(const linux::TraceRecord& record) {
  const std::optional<ThreadEvent> event = events_.decode(record);
  if (!event) return;
  if (event->kind == Kind::Freed) {
    forget_later(event->tid);
  } else if (event->kind == Kind::Renamed) {
    if (linux::Thread* thread = threads_.find(event->tid)) thread->name = event->text;
  } else if (const linux::Thread* creator = find(record.thread(), 0);
             creator != nullptr || (event->clone_flags & CLONE_THREAD) == 0) {
    threads_.add_clone(creator != nullptr ? *creator : linux::Thread{.ancestor = event->tid},
                       event->tid, event->clone_flags, std::string(event->text));
  } else {
    threads_.erase(event->tid);  // Only /proc can tell its process.
  }
}

const linux::Thread* Threads::find(uint32_t tid, uint32_t cpu) {
  if (tid == 0) {
    if (with_names_) idle_.name = "swapper/" + std::to_string(cpu);
    return &idle_;
  }
  if (const linux::Thread* known = threads_.find(tid)) return known;
  const auto pid = static_cast<uint32_t>(linux::status_number(tid, "Tgid"));
  return pid != 0 ? &add(pid, tid) : nullptr;
}

}  // namespace boardtap::agent::process
