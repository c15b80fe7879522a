#include "wire/protocol/codec.h"

#include <algorithm>

namespace boardtap::wire {
namespace {

// An empty string or an absent optional is one byte on the wire and far more in memory.
constexpr uint64_t kMemoryPerByte = 256;
constexpr uint64_t kMinMemory = uint64_t{64} << 10;
constexpr uint64_t kMaxMemory = uint64_t{512} << 20;
constexpr int kMaxDepth = 100;
constexpr size_t kMaxNumberLength = 10;
constexpr size_t kSpareRoom = 256;

}  // namespace

inline char* Encoder::room_for(size_t count) {
  if (bytes_.size() - size_ < count) [[unlikely]] {
    bytes_.resize(size_ + count + kSpareRoom);
  }
  return &bytes_[size_];
}

void Encoder::put(const std::string& text) {
  put_unsigned(text.size());
  bytes_.resize(size_);
  bytes_ += text;
  size_ = bytes_.size();
}

void Encoder::put_unsigned(uint64_t value) {
  char* const start = room_for(kMaxNumberLength);
  char* at = start;
  for (; value >= 0x80; value >>= 7) *at++ = static_cast<char>(value | 0x80);
  *at++ = static_cast<char>(value);
  size_ += static_cast<size_t>(at - start);
}

void Encoder::put_signed(int64_t value) {
  const uint64_t doubled = static_cast<uint64_t>(value) << 1;
  put_unsigned(value < 0 ? ~doubled : doubled);
}

Decoder::Decoder(std::string_view bytes)
    : bytes_(bytes),
      memory_left_(std::min(kMaxMemory, kMinMemory + kMemoryPerByte * bytes.size())) {}

bool Decoder::get(std::string& text) {
  size_t size = 0;
  if (!get(size) || size > bytes_.size()) return false;
  text = bytes_.substr(0, size);
  bytes_.remove_prefix(size);
  return true;
}

bool Decoder::get_unsigned(uint64_t& value) {
  value = 0;
  for (int shift = 0; shift < 64 && !bytes_.empty(); shift += 7) {
    const auto byte = static_cast<uint8_t>(bytes_.front());
    bytes_.remove_prefix(1);
    if (shift == 63 && byte > 1) return false;
    value |= uint64_t{byte & 0x7fU} << shift;
    // A value has one spelling, so a last byte of 0 stands only alone.
    if (byte < 0x80) return byte != 0 || shift == 0;
  }
  return false;
}

bool Decoder::get_signed(int64_t& value) {
  uint64_t folded = 0;
  if (!get_unsigned(folded)) return false;
  value = static_cast<int64_t>((folded & 1) != 0 ? ~(folded >> 1) : folded >> 1);
  return true;
}

bool Decoder::enter_list(size_t item_size, size_t& count) {
  if (++depth_ > kMaxDepth || !get(count)) return false;
  if (count > bytes_.size() || count > memory_left_ / item_size) return false;
  memory_left_ -= uint64_t{count} * item_size;
  return true;
}

}  // namespace boardtap::wire
