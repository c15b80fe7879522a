#include "agent/capture/page.h"

#include <algorithm>

namespace boardtap::agent::capture {
namespace {

constexpr uint32_t kGapFlag = 1U << 31;
constexpr uint32_t kLengthMask = (1U << 27) - 1;

// An entry starts with 5 bits of type and 27 of time. Types from 1 to 28 count its words.
enum Type : uint32_t { kLongRecord = 0, kPadding = 29, kTimeExtend = 30, kTimeStamp = 31 };
constexpr int kTypeBits = 5;
constexpr int kDeltaBits = 27;
constexpr uint64_t kStampMask = (uint64_t{1} << 59) - 1;

}  // namespace

Result<PageFormat> PageFormat::parse(const std::string& text) {
  const EventFormat format = EventFormat::parse(text);
  const Result<Field> timestamp = format.field("timestamp");
  const Result<Field> commit = format.field("commit");
  const Result<Field> data = format.field("data");
  if (!timestamp || !commit || !data) return Error{"tracefs has a header_page of an unknown form"};
  return PageFormat{*timestamp, *commit, *data};
}

Page::Page(const PageFormat& format, std::string_view bytes)
    : time_(number_at(bytes, format.timestamp.offset, format.timestamp.size)) {
  const auto commit = static_cast<uint32_t>(number_at(bytes, format.commit.offset, 4));
  follows_gap_ = (commit & kGapFlag) != 0;
  rest_ = bytes.substr(std::min<size_t>(format.data.offset, bytes.size()), commit & kLengthMask);
}

std::optional<Record> Page::next() {
  while (!rest_.empty()) {
    const auto header = static_cast<uint32_t>(number_at(rest_, 0, 4));
    const uint32_t type = header & ((1U << kTypeBits) - 1);
    uint64_t delta = header >> kTypeBits;
    if (type == kPadding && delta == 0) break;

    const auto word = static_cast<uint64_t>(number_at(rest_, 4, 4));
    const size_t start = type == kLongRecord || type >= kPadding ? 8 : 4;
    uint64_t end = 4 + uint64_t{type} * 4;
    if (type == kLongRecord || type == kPadding) end = 4 + word;
    if (type > kPadding) {
      end = start;
      delta += word << kDeltaBits;
    }
    if (end < start || end > rest_.size()) {
      // The padding that closes a page reaches beyond its last record.
      is_malformed_ = type != kPadding;
      break;
    }
    time_ = type == kTimeStamp ? (time_ & ~kStampMask) | delta : time_ + delta;
    const std::string_view bytes = rest_.substr(start, static_cast<size_t>(end) - start);
    rest_.remove_prefix(static_cast<size_t>(end));
    if (type < kPadding) return Record{time_, bytes};
  }
  rest_ = {};
  return std::nullopt;
}

}  // namespace boardtap::agent::capture
