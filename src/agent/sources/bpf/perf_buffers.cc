#include "agent/sources/bpf/perf_buffers.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <bit>
#include <cstring>
#include <string>

namespace boardtap::agent {
namespace {

// A raw sample is the header, a 32-bit length and the program's bytes.
constexpr size_t kSampleStart = sizeof(perf_event_header) + sizeof(uint32_t);
constexpr size_t kMaxResident = 256 << 10;

// The kernel's positions are a word wide, whatever the size of their fields.
unsigned long head_of(const perf_event_mmap_page* page) {
  return *reinterpret_cast<const volatile unsigned long*>(&page->data_head);
}

}  // namespace

Status PerfBuffers::open(const Map& map, uint32_t cpus, size_t bytes) {
  page_size_ = static_cast<size_t>(::sysconf(_SC_PAGESIZE));
  size_ = std::bit_ceil(std::max(bytes, page_size_));
  perf_event_attr attr{};
  attr.type = PERF_TYPE_SOFTWARE;
  attr.config = PERF_COUNT_SW_BPF_OUTPUT;
  attr.sample_type = PERF_SAMPLE_RAW;
  attr.sample_period = 1;
  attr.watermark = 1;
  attr.wakeup_watermark = static_cast<uint32_t>(size_ / 8);
  BOARDTAP_TRY(events_.open("records", attr, cpus, size_));
  for (uint32_t cpu = 0; cpu < cpus; cpu++) {
    if (events_.ring(cpu) != nullptr) rings_.push_back({cpu, events_.ring(cpu)});
  }
  return events_.enter_in(map, 0);
}

std::vector<int> PerfBuffers::descriptors() const {
  std::vector<int> fds;
  fds.reserve(rings_.size());
  for (const Ring& ring : rings_) fds.push_back(events_.ring_descriptor(ring.cpu));
  return fds;
}

bool PerfBuffers::empty() const {
  return std::all_of(rings_.begin(), rings_.end(), [](const Ring& ring) {
    return head_of(ring.page) == static_cast<unsigned long>(ring.page->data_tail);
  });
}

void PerfBuffers::mark() {
  for (Ring& ring : rings_) ring.mark = head_of(ring.page);
  std::atomic_thread_fence(std::memory_order_acquire);
}

bool PerfBuffers::drain(size_t index, size_t bytes,
                        const std::function<void(std::string_view)>& take) {
  Ring& ring = rings_[index];
  char* data = reinterpret_cast<char*>(ring.page) + page_size_;
  const auto start = static_cast<unsigned long>(ring.page->data_tail);
  unsigned long tail = start;
  std::string joined;
  for (bool enough = false; tail != ring.mark && !enough;) {
    const size_t at = tail & (size_ - 1);
    perf_event_header header;
    std::memcpy(&header, data + at, sizeof header);
    if (header.size < sizeof header || header.size > ring.mark - tail) {
      tail = ring.mark;
      break;
    }
    std::string_view sample(data + at, std::min<size_t>(header.size, size_ - at));
    if (sample.size() < header.size) {
      sample = joined.assign(sample).append(data, header.size - sample.size());
    }
    tail += header.size;
    if (header.type == PERF_RECORD_LOST) take({});
    if (header.type != PERF_RECORD_SAMPLE || sample.size() <= kSampleStart) continue;
    take(sample.substr(kSampleStart));
    enough = tail - start >= bytes;
  }
  std::atomic_thread_fence(std::memory_order_seq_cst);
  ring.page->data_tail = tail;
  // The pages are the kernel's, and keep their contents, but count as ours while they are mapped.
  ring.resident += tail - start;
  if (ring.resident >= kMaxResident) {
    ::madvise(data, size_, MADV_DONTNEED);
    ring.resident = 0;
  }
  return tail != ring.mark;
}

}  // namespace boardtap::agent
