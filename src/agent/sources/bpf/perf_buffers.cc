#include "agent/sources/bpf/perf_buffers.h"

#include <unistd.h>

#include <algorithm>
#include <bit>

namespace boardtap::agent {
namespace {

// A raw sample is a 32-bit length and the program's bytes.
constexpr size_t kSampleStart = sizeof(uint32_t);
constexpr size_t kMaxResident = 256 << 10;

}  // namespace

Status PerfBuffers::open(const Map& map, uint32_t cpus, size_t bytes) {
  size_ = std::bit_ceil(std::max(bytes, static_cast<size_t>(::getpagesize())));
  perf_event_attr attr{.type = PERF_TYPE_SOFTWARE, .config = PERF_COUNT_SW_BPF_OUTPUT};
  attr.sample_type = PERF_SAMPLE_RAW;
  attr.sample_period = 1;
  attr.wakeup_watermark = static_cast<uint32_t>(size_ / 8);
  BOARDTAP_TRY(rings_.open("records", attr, cpus, size_));
  resident_.resize(rings_.size());
  return rings_.events().enter_in(map, 0);
}

bool PerfBuffers::drain(size_t index, size_t bytes,
                        const std::function<void(std::string_view)>& take) {
  linux::PerfRing& ring = rings_[index];
  const linux::Word start = ring.position();
  while (ring.has_next()) {
    const linux::RawPerfRecord record = ring.next();
    if (record.type == PERF_RECORD_LOST) take({});
    if (record.type != PERF_RECORD_SAMPLE || record.body.size() <= kSampleStart) continue;
    take(record.body.substr(kSampleStart));
    if (ring.position() - start >= bytes) break;
  }
  ring.release();
  resident_[index] += ring.position() - start;
  if (resident_[index] >= kMaxResident) {
    ring.unmap_pages();
    resident_[index] = 0;
  }
  return ring.has_next();
}

}  // namespace boardtap::agent
