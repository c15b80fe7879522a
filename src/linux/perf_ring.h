// Reads the records of a perf event's ring buffer, in place.
#pragma once

#include <linux/perf_event.h>

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <deque>
#include <string>
#include <string_view>

namespace boardtap::linux {

// The kernel's long, such as an address. The agent has its kernel's word size.
using Word = unsigned long;

// Of a record that is read in place. Most have a multiple of 8 bytes, but the kernel cuts a
// sample's stack at the top of the address space, which is near if addresses are not randomized.
inline constexpr size_t kPerfAlignment = 4;

// Takes the fields of a record in turn. Past its end they are zeros.
class PerfFields {
 public:
  explicit PerfFields(std::string_view bytes) : rest_(bytes) {}

  template <class Number = uint64_t>
  [[gnu::always_inline]] Number next() {
    Number number = 0;
    if (rest_.size() < sizeof number) return 0;
    std::memcpy(&number, __builtin_assume_aligned(rest_.data(), kPerfAlignment), sizeof number);
    rest_.remove_prefix(sizeof number);
    return number;
  }
  std::string_view bytes(size_t size) {
    const std::string_view taken(rest_.data(), size < rest_.size() ? size : rest_.size());
    rest_.remove_prefix(taken.size());
    return taken;
  }
  std::string text() const { return std::string(rest_.substr(0, rest_.find('\0'))); }

 private:
  std::string_view rest_;
};

// The body of a PERF_RECORD_FORK or PERF_RECORD_EXIT.
struct TaskRecord {
  explicit TaskRecord(PerfFields body)
      : pid(body.next<uint32_t>()), parent(body.next<uint32_t>()), tid(body.next<uint32_t>()) {}
  uint32_t pid, parent, tid;
};

struct RawPerfRecord {
  uint32_t type = 0;
  uint16_t flags = 0;
  std::string_view body;  // After the header.
};

// A record of a timed_event().
struct PerfRecord {
  uint32_t type = 0;
  uint16_t flags = 0;
  uint32_t pid = 0;  // Of the thread that was running.
  uint32_t tid = 0;
  uint64_t time = UINT64_MAX;
  std::string_view body;  // Without those three.
};

// After a malformed header there is no telling where the next record starts. All that was waiting
// is then dropped, and the reader gets a PERF_RECORD_LOST with a count of 1 in its place.
class PerfRing {
 public:
  // `size` bytes of records, a power of two, start one page after `page`.
  PerfRing(perf_event_mmap_page* page, size_t size, int descriptor = -1, uint32_t cpu = 0);
  PerfRing(const PerfRing&) = delete;
  PerfRing& operator=(const PerfRing&) = delete;

  int descriptor() const { return descriptor_; }
  uint32_t cpu() const { return cpu_; }
  bool empty() const { return head() == tail_; }
  // Whether it has no room for a record so large, which the kernel would then have dropped.
  bool is_full(size_t record_size) const {
    return head() - static_cast<Word>(page_->data_tail) + record_size > size_;
  }
  bool was_malformed() const { return was_malformed_; }

  // To read any event: mark(), then next() while has_next(), then release().

  // Notes how far the kernel has written. False if nothing is waiting.
  bool mark() {
    mark_ = head();
    if (!has_next()) return false;
    std::atomic_thread_fence(std::memory_order_acquire);
    return true;
  }
  bool has_next() const { return tail_ != mark_; }
  // A body under `min_size` is malformed. The result is valid until next() or release().
  [[gnu::always_inline]] RawPerfRecord next(size_t min_size = 0) {
    const size_t at = tail_ & (size_ - 1);
    const auto header =
        *reinterpret_cast<const perf_event_header*>(bytes_at(at, sizeof(perf_event_header)));
    const size_t size = header.size;
    if (size < sizeof header + min_size || size > mark_ - tail_ || size > size_)
      return drop_malformed();
    tail_ += size;
    const char* start = bytes_at(at, size);
    return {header.type, header.misc, {start + sizeof header, size - sizeof header}};
  }
  // Grows by the size of each record that is read.
  Word position() const { return tail_; }
  // Lets the kernel write over what has been read.
  void release() {
    std::atomic_thread_fence(std::memory_order_seq_cst);
    *reinterpret_cast<volatile Word*>(&page_->data_tail) = tail_;
  }
  // The pages are the kernel's, and keep their contents, but count as ours while they are mapped.
  void unmap_pages();

  // To read a timed_event(): front(), then pop().

  // Its time is UINT64_MAX if there is none now. It is valid until pop().
  const PerfRecord& front() {
    if (!has_front_) read_front();
    return front_;
  }
  void pop();

 private:
  // The kernel's positions are a word wide, whatever the size of their fields.
  Word head() const { return *reinterpret_cast<const volatile Word*>(&page_->data_head); }
  RawPerfRecord drop_malformed();
  [[gnu::always_inline]] const char* bytes_at(size_t at, size_t size) {
    return at + size <= size_ && at % kPerfAlignment == 0 ? data_ + at : join(at, size);
  }
  const char* join(size_t at, size_t size);
  void read_front();

  perf_event_mmap_page* page_;
  char* data_;
  size_t size_;
  int descriptor_;
  uint32_t cpu_;
  Word tail_ = 0;
  Word mark_ = 0;
  bool has_front_ = false;
  bool was_malformed_ = false;
  PerfRecord front_;
  // For drop_malformed(): an id, the count, the thread, and the time of the last record.
  uint64_t loss_[4];
  std::string joined_;  // A record that wraps around.
};

// The one whose front() is the earliest. Null if none is as early as `until`.
PerfRing* oldest_ring(std::deque<PerfRing>& rings, uint64_t until);

}  // namespace boardtap::linux
