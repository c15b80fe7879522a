#include "agent/sources/recorder/cpu_reader.h"

#include <cstring>

#include "agent/core/assign.h"

namespace boardtap::agent::recorder {
namespace {

constexpr size_t kBatchSize = 128 << 10;

// The kernel's totals are words, so on a 32-bit board they can wrap.
uint64_t as_word(uint64_t count, const linux::PageFormat& format) {
  return format.word_size() == sizeof(uint32_t) ? static_cast<uint32_t>(count) : count;
}

}  // namespace

wire::RecordedPages CpuReader::blank() const {
  return {
      .is_top_level = is_top_level_, .cpu = stream_->cpu(), .link_was_behind = link_was_behind_};
}

Result<wire::RecordedPages> CpuReader::take(uint64_t until, bool& has_more) {
  const linux::PageFormat& format = instance_->page_format();
  wire::RecordedPages batch = blank();
  std::string& pages = batch.pages;
  if (!held_.empty()) {
    batch.follows_gap = true;
    batch.lost = held_lost_;
    pages.swap(held_);
  }
  while (pages.size() < kBatchSize) {
    const size_t start = pages.size();
    if (start > format.size()) pages.reserve(kBatchSize + format.size());
    pages.resize(start + format.size());
    char* const bytes = &pages[start];
    const Result<bool> found = stream_->read_page(bytes);
    BOARDTAP_TRY(found);
    const linux::TracePage page({bytes, *found ? format.size() : 0}, format.data.offset);
    if (page.follows_gap()) {
      BOARDTAP_TRY(assign(held_lost_, count_gap(page, bytes)));
      const auto length = static_cast<uint64_t>(page.size() - format.data.offset);
      std::memcpy(bytes + linux::kPageLengthAt, &length, format.word_size());
      if (start > 0) {
        held_.assign(bytes, page.size());
        pages.resize(start);
        break;
      }
      batch.follows_gap = true;
      batch.lost = held_lost_;
    } else if (*found) {
      may_be_ahead_ = false;
    }
    pages.resize(start + page.size());
    // Reading makes events too, so there may be no end to wait for.
    if (!*found || page.time() > until) {
      link_was_behind_ = false;
      return batch;
    }
  }
  has_more = true;
  return batch;
}

// A page that is quite full has no room for the count. The buffer's total then stands in, though it
// may have grown since, by records that lay just after this page.
Result<uint64_t> CpuReader::count_gap(const linux::TracePage& page, const char* bytes) {
  const linux::PageFormat& format = instance_->page_format();
  uint64_t lost = linux::number_at({bytes, format.size()}, page.size(), format.word_size());
  may_be_ahead_ |= !page.counts_gap();
  if (may_be_ahead_) {
    const Result<uint64_t> total = instance_->statistic(stream_->cpu(), "overrun");
    BOARDTAP_TRY(total);
    lost = as_word(*total - counted_, format);
  }
  counted_ += lost;
  return lost;
}

Result<wire::RecordedPages> CpuReader::take_unmarked_loss() const {
  wire::RecordedPages batch = blank();
  // A buffer that has overrun can be left with entries that no read gives.
  for (const char* name : {"overrun", "commit overrun", "dropped events", "entries"}) {
    const Result<uint64_t> count = instance_->statistic(stream_->cpu(), name);
    BOARDTAP_TRY(count);
    batch.lost += *count;
  }
  batch.lost = as_word(batch.lost - counted_, instance_->page_format());
  return batch;
}

}  // namespace boardtap::agent::recorder
