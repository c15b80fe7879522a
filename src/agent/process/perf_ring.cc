#include "agent/process/perf_ring.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <ctime>

#include "linux/proc.h"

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

PerfRing::PerfRing(const CpuEvents& events, uint32_t cpu, size_t size)
    : descriptor_(events.ring_descriptor(cpu)),
      cpu_(cpu),
      page_(events.ring(cpu)),
      data_(reinterpret_cast<const char*>(page_) + page_size()),
      size_(size) {}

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

Status PerfRings::open(const char* what, perf_event_attr attr, uint32_t cpus, size_t size) {
  size = std::max(size, page_size());
  attr.watermark = 1;
  if (attr.wakeup_watermark == 0) attr.wakeup_watermark = static_cast<uint32_t>(size / 4);
  BOARDTAP_TRY(events_.open(what, attr, cpus, size));
  for (uint32_t cpu = 0; cpu < cpus; cpu++) {
    if (events_.ring(cpu) != nullptr) emplace_back(events_, cpu, size);
  }
  return ok();
}

Status PerfRings::share(const char* what, perf_event_attr attr, uint32_t target,
                        std::list<CpuEvents>& kept, const std::string& filter,
                        bool needs_filter) const {
  attr.inherit = target != 0 ? 1 : 0;
  const std::vector<uint32_t> threads =
      target != 0 ? linux::thread_ids(target) : std::vector<uint32_t>{UINT32_MAX};
  const CpuEvents::SetUp join = [=, this](int event, uint32_t cpu) -> Status {
    if (!filter.empty() && ::ioctl(event, PERF_EVENT_IOC_SET_FILTER, filter.c_str()) != 0 &&
        needs_filter) {
      return system_error(std::string("cannot filter ") + what);
    }
    if (::ioctl(event, PERF_EVENT_IOC_SET_OUTPUT, events_.ring_descriptor(cpu)) == 0) return ok();
    return system_error(std::string("cannot have perf record ") + what);
  };
  for (const uint32_t tid : threads) {
    CpuEvents& events = kept.emplace_back();
    const Status opened = events.open(what, attr, events_.cpus(), 0, static_cast<int>(tid));
    if (!opened && errno == ESRCH) continue;
    BOARDTAP_TRY(opened);
    BOARDTAP_TRY(events.set_up_each(join));
  }
  return ok();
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
