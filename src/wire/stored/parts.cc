#include "wire/stored/parts.h"

#include "wire/protocol/codec.h"
#include "wire/protocol/compress.h"
#include "wire/protocol/frames.h"

namespace boardtap::wire {

Recorded pack(const RecordingPart& part) {
  std::string bytes = encode(part);
  const auto size = static_cast<uint32_t>(bytes.size());
  return {size, compress(std::move(bytes))};
}

Result<RecordingPart> unpack(const Recorded& message) {
  if (message.size == message.bytes.size()) return decode<RecordingPart>(message.bytes);
  const auto bytes =
      message.size <= kMaxToHost ? uncompress(message.bytes, message.size) : std::nullopt;
  if (!bytes) return Error{"a compressed message is malformed"};
  return decode<RecordingPart>(*bytes);
}

}  // namespace boardtap::wire
