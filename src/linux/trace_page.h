// Walks the entries in the pages of an ftrace ring buffer. It is inline for the sake of reports.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <string_view>

namespace boardtap::linux {

// A page starts with its time and a `long` that holds the entries' length and these flags.
inline constexpr uint32_t kPageLengthAt = 8;
inline constexpr uint32_t kPageFollowsGap = 1U << 31;
inline constexpr uint32_t kPageCountsGap = 1U << 30;  // In a `long` after the entries.
inline constexpr uint32_t kPageLengthMask = (1U << 27) - 1;

// An entry starts with 5 bits of type and 27 of time. Types from 1 to 28 count its words.
enum EntryType : uint32_t { kLongEntry = 0, kPadding = 29, kTimeExtend = 30, kTimeStamp = 31 };
inline constexpr int kEntryTypeBits = 5;
inline constexpr int kEntryDeltaBits = 27;

// 0 if it is not all there.
template <class Word>
Word word_in(std::string_view bytes, size_t offset) {
  Word word = 0;
  if (offset + sizeof word <= bytes.size()) std::memcpy(&word, bytes.data() + offset, sizeof word);
  return word;
}

class TracePage {
 public:
  TracePage() = default;
  // `bytes` may go on beyond the page.
  TracePage(std::string_view bytes, uint32_t header_size)
      : rest_(bytes.substr(std::min<size_t>(header_size, bytes.size()),
                           word_in<uint32_t>(bytes, kPageLengthAt) & kPageLengthMask)),
        time_(word_in<uint64_t>(bytes, 0)),
        size_(std::min(bytes.size(), header_size + rest_.size())),
        flags_(word_in<uint32_t>(bytes, kPageLengthAt) & ~kPageLengthMask) {}

  // Up to the end of its last entry.
  size_t size() const { return size_; }
  // Whether records before this page were overwritten, and whether it says how many.
  bool follows_gap() const { return (flags_ & kPageFollowsGap) != 0; }
  bool counts_gap() const { return (flags_ & kPageCountsGap) != 0; }
  // Whether next() has met a length that runs off the page.
  bool is_malformed() const { return is_malformed_; }
  // Of the last record, or at first of the page.
  uint64_t time() const { return time_; }

  bool next(std::string_view& record) {
    constexpr uint64_t kStampMask = (uint64_t{1} << 59) - 1;
    while (!rest_.empty()) {
      const auto header = word_in<uint32_t>(rest_, 0);
      const uint32_t type = header & ((1U << kEntryTypeBits) - 1);
      uint64_t delta = header >> kEntryTypeBits;
      if (type == kPadding && delta == 0) break;

      const uint64_t word = word_in<uint32_t>(rest_, 4);
      const size_t start = type == kLongEntry || type >= kPadding ? 8 : 4;
      uint64_t end = 4 + uint64_t{type} * 4;
      if (type == kLongEntry || type == kPadding) end = 4 + word;
      if (type > kPadding) {
        end = start;
        delta += word << kEntryDeltaBits;
      }
      if (end < start || end > rest_.size()) {
        // The padding that closes a page reaches beyond its last record.
        is_malformed_ = type != kPadding;
        break;
      }
      time_ = type == kTimeStamp ? (time_ & ~kStampMask) | delta : time_ + delta;
      record = {rest_.data() + start, static_cast<size_t>(end) - start};
      rest_.remove_prefix(static_cast<size_t>(end));
      if (type < kPadding) return true;
    }
    rest_ = {};
    return false;
  }

 private:
  std::string_view rest_;
  uint64_t time_ = 0;
  size_t size_ = 0;
  uint32_t flags_ = 0;
  bool is_malformed_ = false;
};

// The records of pages that follow each other with nothing between them.
class PageRecords {
 public:
  PageRecords() = default;
  PageRecords(std::string_view pages, uint32_t word_size)
      : rest_(pages), header_size_(kPageLengthAt + word_size) {}

  bool next(std::string_view& record) {
    while (!page_.next(record)) {
      is_malformed_ |= page_.is_malformed();
      if (rest_.empty()) return false;
      page_ = TracePage(rest_, header_size_);
      rest_.remove_prefix(page_.size());
    }
    return true;
  }
  uint64_t time() const { return page_.time(); }
  // Whether the rest of some page had to be left out.
  bool is_malformed() const { return is_malformed_; }

 private:
  std::string_view rest_;
  uint32_t header_size_ = 0;
  TracePage page_;
  bool is_malformed_ = false;
};

}  // namespace boardtap::linux
