#include "linux/perf_ring.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>

#include "base/clock.h"

namespace boardtap::linux {
namespace {

constexpr size_t kIdentitySize = 16;  // The process, the thread and the time.

}  // namespace

PerfRing::PerfRing(perf_event_mmap_page* page, size_t size, int descriptor, uint32_t cpu)
    : page_(page),
      data_(reinterpret_cast<char*>(page) + ::getpagesize()),
      size_(size),
      descriptor_(descriptor),
      cpu_(cpu),
      loss_{0, 1, 0, static_cast<uint64_t>(monotonic_ns())} {}

void PerfRing::unmap_pages() { ::madvise(data_, size_, MADV_DONTNEED); }

RawPerfRecord PerfRing::drop_malformed() {
  was_malformed_ = true;
  tail_ = mark_;
  return {PERF_RECORD_LOST, 0, {reinterpret_cast<const char*>(loss_), sizeof loss_}};
}

const char* PerfRing::join(size_t at, size_t size) {
  const size_t first = std::min(size, size_ - at);
  return joined_.assign(data_ + at, first).append(data_, size - first).data();
}

void PerfRing::read_front() {
  if (!mark()) return;
  const RawPerfRecord record = next(kIdentitySize);
  const bool is_sample = record.type == PERF_RECORD_SAMPLE;
  const size_t body_size = record.body.size() - kIdentitySize;
  PerfFields identity({record.body.data() + (is_sample ? 0 : body_size), kIdentitySize});
  has_front_ = true;
  front_.type = record.type;
  front_.flags = record.flags;
  front_.pid = identity.next<uint32_t>();
  front_.tid = identity.next<uint32_t>();
  loss_[3] = front_.time = identity.next();
  front_.body = {record.body.data() + (is_sample ? kIdentitySize : 0), body_size};
}

void PerfRing::pop() {
  has_front_ = false;
  front_.time = UINT64_MAX;
  release();
}

PerfRing* oldest_ring(std::deque<PerfRing>& rings, uint64_t until) {
  PerfRing* found = nullptr;
  for (PerfRing& ring : rings) {
    const uint64_t time = ring.front().time;
    if (time > until || time == UINT64_MAX) continue;
    until = time;
    found = &ring;
  }
  return found;
}

}  // namespace boardtap::linux
