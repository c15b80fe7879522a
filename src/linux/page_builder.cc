#include "linux/page_builder.h"

#include <utility>

#include "linux/trace_page.h"

namespace boardtap::linux {
namespace {

constexpr uint64_t kDeltaLimit = uint64_t{1} << kEntryDeltaBits;
constexpr size_t kMaxShortRecordLength = size_t{4} * (kPadding - 1);

void append(std::string& bytes, uint64_t value, size_t size = 4) {
  bytes.append(reinterpret_cast<const char*>(&value), size);
}

}  // namespace

void PageBuilder::follow_loss(uint64_t count) {
  follows_loss_ = true;
  lost_ += count;
}

bool PageBuilder::add(uint64_t time, std::string_view record) {
  uint64_t delta = empty() ? 0 : time - last_time_;
  const size_t padded = (record.size() + 3) & ~size_t{3};
  const bool is_short = padded != 0 && padded <= kMaxShortRecordLength;
  const size_t size = (delta >= kDeltaLimit ? 8 : 0) + (is_short ? 4 : 8) + padded;
  // The count of a loss gives way to a record that needs the whole page.
  const size_t reserved = kPageLengthAt + word_size_ * (lost_ != 0 && !empty() ? 2 : 1);
  if (reserved + entries_.size() + size > page_size_ || delta / kDeltaLimit > UINT32_MAX) {
    return false;
  }
  if (empty()) first_time_ = time;
  last_time_ = time;
  if (delta >= kDeltaLimit) {
    append(entries_, (delta % kDeltaLimit) << kEntryTypeBits | kTimeExtend);
    append(entries_, std::exchange(delta, 0) / kDeltaLimit);
  }
  append(entries_, delta << kEntryTypeBits | (is_short ? padded / 4 : size_t{kLongEntry}));
  if (!is_short) append(entries_, padded + 4);
  entries_.append(record).append(padded - record.size(), '\0');
  return true;
}

std::string PageBuilder::whole() {
  const uint64_t lost = lost_;
  const bool counts = lost != 0 && kPageLengthAt + 2 * word_size_ + entries_.size() <= page_size_;
  std::string page = take((follows_loss_ ? kPageFollowsGap : 0) | (counts ? kPageCountsGap : 0));
  if (counts) append(page, lost, word_size_);
  page.resize(page_size_);
  return page;
}

std::string PageBuilder::trimmed() { return take(0); }

std::string PageBuilder::take(uint32_t flags) {
  std::string page;
  append(page, first_time_, 8);
  append(page, entries_.size() | flags, word_size_);
  page += entries_;
  entries_.clear();
  follows_loss_ = false;
  lost_ = 0;
  return page;
}

}  // namespace boardtap::linux
