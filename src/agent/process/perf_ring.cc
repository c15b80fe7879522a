#include "agent/process/perf_ring.h"

#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <ctime>

#include "agent/capture/threads.h"

namespace boardtap::agent::process {
namespace {

constexpr size_t kIdentitySize = 16;  // The process, the thread and the time.

size_t page_size() { return static_cast<size_t>(::sysconf(_SC_PAGESIZE)); }

}  // namespace

perf_event_attr timed_event(uint32_t type, uint64_t config) {
  perf_event_attr attr{};
  attr.size = sizeof attr;
  attr.type = type;
  attr.config = config;
  attr.sample_type = PERF_SAMPLE_TID | PERF_SAMPLE_TIME;
  attr.sample_id_all = 1;
  attr.disabled = 1;
  attr.use_clockid = 1;
  attr.clockid = CLOCK_MONOTONIC;
  return attr;
}

Fd open_event(const perf_event_attr& attr, int tid, uint32_t cpu) {
  return Fd(
      static_cast<int>(::syscall(SYS_perf_event_open, &attr, tid, cpu, -1, PERF_FLAG_FD_CLOEXEC)));
}

PerfRing::PerfRing(Fd event, uint32_t cpu, void* memory, size_t size)
    : event_(std::move(event)),
      cpu_(cpu),
      page_(static_cast<perf_event_mmap_page*>(memory)),
      data_(static_cast<const char*>(memory) + page_size()),
      size_(size) {}

PerfRing::~PerfRing() { ::munmap(page_, page_size() + size_); }

void PerfRing::turn(bool on) const {
  ::ioctl(event_.get(), on ? PERF_EVENT_IOC_ENABLE : PERF_EVENT_IOC_DISABLE, 0);
}

// The kernel's positions are a word wide, whatever the size of their fields.
Word PerfRing::head() const { return *reinterpret_cast<const volatile Word*>(&page_->data_head); }

bool PerfRing::is_full(size_t record_size) const { return head() - tail_ + record_size > size_; }

void PerfRing::read_front() {
  const Word waiting = head() - tail_;
  if (waiting == 0) return;
  std::atomic_thread_fence(std::memory_order_acquire);
  const size_t at = tail_ & (size_ - 1);
  const auto& header = *reinterpret_cast<const perf_event_header*>(data_ + at);
  if (header.size < sizeof header + kIdentitySize || header.size > waiting) {
    front_size_ = waiting;
    return pop();
  }
  front_size_ = header.size;
  std::string_view bytes(data_ + at, std::min(front_size_, size_ - at));
  if (bytes.size() < front_size_) {
    bytes = joined_.assign(bytes).append(data_, front_size_ - bytes.size());
  }
  bytes.remove_prefix(sizeof header);
  const bool is_sample = header.type == PERF_RECORD_SAMPLE;
  const size_t body_size = bytes.size() - kIdentitySize;
  Fields identity({bytes.data() + (is_sample ? 0 : body_size), kIdentitySize});
  front_.type = header.type;
  front_.flags = header.misc;
  front_.pid = identity.next<uint32_t>();
  front_.tid = identity.next<uint32_t>();
  front_.time = identity.next();
  front_.body = {bytes.data() + (is_sample ? kIdentitySize : 0), body_size};
}

void PerfRing::pop() {
  tail_ += std::exchange(front_size_, 0);
  front_.time = UINT64_MAX;
  std::atomic_thread_fence(std::memory_order_seq_cst);
  *reinterpret_cast<volatile Word*>(&page_->data_tail) = tail_;
}

Status PerfRings::open(perf_event_attr attr, uint32_t cpus, size_t size) {
  size = std::max(size, page_size());
  attr.watermark = 1;
  attr.wakeup_watermark = static_cast<uint32_t>(size / 4);
  for (uint32_t cpu = 0; cpu < cpus; cpu++) {
    Fd event = open_event(attr, -1, cpu);
    if (!event && errno == ENODEV) continue;
    if (!event && errno == ENOSYS) return Error{"this kernel was built without CONFIG_PERF_EVENTS"};
    if (!event) return system_error("cannot open a perf event");
    // Faults on a stack's pages would cost more than to unwind it, and disturb what is sampled.
    const int flags = MAP_SHARED | (attr.sample_stack_user != 0 ? MAP_POPULATE : 0);
    void* memory =
        ::mmap(nullptr, page_size() + size, PROT_READ | PROT_WRITE, flags, event.get(), 0);
    if (memory == MAP_FAILED) {
      return Error{system_error("cannot make a buffer for samples").message,
                   "ask for a smaller one with -s"};
    }
    emplace_back(std::move(event), cpu, memory, size);
  }
  if (empty()) return system_error("cannot open a perf event");
  return ok();
}

Status PerfRings::share(perf_event_attr attr, uint32_t target, std::vector<Fd>& kept) const {
  attr.inherit = target != 0 ? 1 : 0;
  const std::vector<uint32_t> threads = target != 0
                                            ? capture::ids_in_proc(std::to_string(target) + "/task")
                                            : std::vector<uint32_t>{UINT32_MAX};
  for (const uint32_t tid : threads) {
    for (const PerfRing& ring : *this) {
      Fd event = open_event(attr, static_cast<int>(tid), ring.cpu());
      if (!event && errno == ESRCH) continue;
      if (!event || ::ioctl(event.get(), PERF_EVENT_IOC_SET_OUTPUT, ring.descriptor()) != 0) {
        return system_error("cannot have perf copy programs' stacks");
      }
      kept.push_back(std::move(event));
    }
  }
  return ok();
}

void PerfRings::turn(bool on) const {
  for (const PerfRing& ring : *this) ring.turn(on);
}

PerfRing* PerfRings::oldest(uint64_t until) {
  PerfRing* found = nullptr;
  for (PerfRing& ring : *this) {
    const uint64_t time = ring.front().time;
    if (time > until || time == UINT64_MAX) continue;
    until = time;
    found = &ring;
  }
  return found;
}

}  // namespace boardtap::agent::process
