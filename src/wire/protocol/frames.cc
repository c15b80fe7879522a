#include "wire/protocol/frames.h"

#include <array>

#include "wire/protocol/compress.h"

namespace boardtap::wire {
namespace {

constexpr std::string_view kGreeting = "boardtap protocol ";
constexpr size_t kMaxGreeting = 80;
// The payload's length, its checksum, and a checksum of those two. Without the last, a damaged
// length would leave the reader waiting for bytes that never come.
constexpr size_t kHeaderSize = 12;
// In the length. The payload is then its size before compression, and the compressed bytes.
constexpr uint32_t kCompressed = 1U << 31;

constexpr std::array<uint32_t, 256> kCrcTable = [] {
  std::array<uint32_t, 256> table{};
  for (uint32_t byte = 0; byte < table.size(); ++byte) {
    uint32_t crc = byte;
    for (int bit = 0; bit < 8; ++bit) crc = (crc >> 1) ^ ((crc & 1) != 0 ? 0xedb88320 : 0);
    table[byte] = crc;
  }
  return table;
}();

void append_word(std::string& bytes, uint32_t word) {
  for (int shift = 0; shift < 32; shift += 8) bytes += static_cast<char>(word >> shift);
}

uint32_t word_at(std::string_view bytes, size_t offset) {
  uint32_t word = 0;
  for (size_t i = 0; i < 4; ++i) word |= uint32_t{static_cast<uint8_t>(bytes[offset + i])} << 8 * i;
  return word;
}

std::string frame_with(uint32_t flags, std::string_view payload) {
  std::string bytes;
  bytes.reserve(kHeaderSize + payload.size());
  append_word(bytes, static_cast<uint32_t>(payload.size()) | flags);
  append_word(bytes, crc32(payload));
  append_word(bytes, crc32(bytes));
  bytes += payload;
  return bytes;
}

Error damaged() {
  return {"a frame was damaged on the link",
          "the link must carry every byte unchanged: no terminal, and no other writer"};
}

}  // namespace

std::string greeting(uint32_t version) {
  return std::string(kGreeting) + std::to_string(version) + "\n";
}

uint32_t crc32(std::string_view bytes) {
  uint32_t crc = UINT32_MAX;
  for (const char byte : bytes) {
    crc = (crc >> 8) ^ kCrcTable[(crc ^ static_cast<uint8_t>(byte)) & 0xff];
  }
  return ~crc;
}

std::string frame(std::string_view payload) { return frame_with(0, payload); }

std::string compressed_frame(std::string_view payload) {
  std::string bytes;
  append_word(bytes, static_cast<uint32_t>(payload.size()));
  return frame_with(kCompressed, bytes + compress(std::string(payload)));
}

void FrameReader::feed(std::string_view bytes) {
  bytes_.erase(0, start_);
  start_ = 0;
  bytes_ += bytes;
}

Status FrameReader::read_greeting() {
  const std::string_view start = unread().substr(0, kMaxGreeting);
  const size_t end = start.find('\n');
  if (end == std::string_view::npos && start.size() < kMaxGreeting) return ok();
  const std::string line(start.substr(0, end));
  if (line + "\n" == greeting()) {
    start_ += end + 1;
    greeted_ = true;
    return ok();
  }
  if (!line.starts_with(kGreeting)) return Error{"expected a greeting, but got '" + line + "'"};
  if (line.ends_with('\r')) return damaged();
  return Error{"the other end speaks protocol version " + line.substr(kGreeting.size()) +
                   ", and this one version " + std::to_string(kProtocolVersion),
               "boardtap and its agents must come from one build: run ./dev build"};
}

Result<std::optional<std::string>> FrameReader::next() {
  const std::optional<std::string> none;
  if (!greeted_) BOARDTAP_TRY(read_greeting());
  const std::string_view bytes = unread();
  if (!greeted_ || bytes.size() < kHeaderSize) return none;
  if (word_at(bytes, 8) != crc32(bytes.substr(0, 8))) return damaged();
  const uint32_t size = word_at(bytes, 0) & ~kCompressed;
  if (size > max_payload_) {
    return Error{"a frame of " + std::to_string(size) + " bytes is over the limit of " +
                 std::to_string(max_payload_)};
  }
  if (bytes.size() - kHeaderSize < size) return none;
  std::optional<std::string> payload(bytes.substr(kHeaderSize, size));
  if (word_at(bytes, 4) != crc32(*payload)) return damaged();
  if ((word_at(bytes, 0) & kCompressed) != 0) {
    has_met_compression_ = true;
    const uint32_t full_size = size >= 4 ? word_at(*payload, 0) : UINT32_MAX;
    payload = full_size <= max_payload_
                  ? uncompress(std::string_view(*payload).substr(4), full_size)
                  : none;
    if (!payload) return Error{"a compressed frame is malformed"};
  }
  start_ += kHeaderSize + size;
  if (start_ == bytes_.size() && size > kMaxToHost) {
    std::string().swap(bytes_);  // A small board should not hold a plan's bytes for the whole run.
    start_ = 0;
  }
  return payload;
}

}  // namespace boardtap::wire
