// Feeds bytes to everything that reads the link: frames, both kinds of message, and -c commands.
#include <cstdint>
#include <cstdlib>
#include <string_view>

#include "wire/protocol/frames.h"
#include "wire/protocol/messages.h"
#include "wire/runtime/command_line.h"
#include "wire/stored/parts.h"

namespace boardtap::wire {
namespace {

void require(bool condition) {
  if (!condition) std::abort();
}

// A message has one spelling, so whatever decodes must encode to the same bytes.
void read_message(std::string_view payload) {
  if (const auto message = decode_to_host(payload)) {
    require(encode_message(*message) == payload);
    if (const auto* part = std::get_if<Recorded>(&*message)) (void)unpack(*part);
  }
  if (const auto message = decode_to_agent(payload)) require(encode_message(*message) == payload);
}

size_t read_frames(std::string_view stream, size_t piece) {
  FrameReader reader(kMaxToAgent);
  size_t count = 0;
  for (size_t start = 0; start < stream.size(); start += piece) {
    reader.feed(stream.substr(start, piece));
    for (auto payload = reader.next(); !payload || *payload; payload = reader.next()) {
      if (!payload) return count;
      read_message(payload->value_or(""));
      ++count;
    }
  }
  return count;
}

void check_compression(std::string_view bytes) {
  const auto part = unpack(pack(RecordedPages{.pages = std::string(bytes)}));
  require(part && std::get<RecordedPages>(*part).pages == bytes);
  if (!bytes.empty()) (void)unpack({static_cast<uint8_t>(bytes[0]), std::string(bytes.substr(1))});
}

void fuzz(std::string_view bytes) {
  check_compression(bytes);
  require(read_frames(bytes, 1) == read_frames(bytes, bytes.size()));
  // Random bytes seldom pass a checksum, so they are also given a frame that does.
  require(read_frames(greeting() + frame(bytes), 7) == 1);
  if (const auto line = parse_command_line(bytes)) {
    require(line->words.empty() != line->script.empty());
  }
}

}  // namespace
}  // namespace boardtap::wire

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  boardtap::wire::fuzz({reinterpret_cast<const char*>(data), size});
  return 0;
}
