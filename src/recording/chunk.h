// The frame around each piece of a recording, which lets a reader trust it or pass it by.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <tuple>

#include "recording/contents.h"

namespace boardtap::recording {

// Raise it only if an older reader would be misled. A new kind of chunk is no reason to.
inline constexpr uint32_t kVersion = 1;

// A file starts with this and the version, in 4 bytes.
inline constexpr std::string_view kFileMark{"\211BTR\r\n\032\n", 8};
inline constexpr size_t kFileHeaderSize = 12;

inline constexpr std::string_view kChunkMark = "\267BTC";
inline constexpr size_t kChunkHeaderSize = 40;
inline constexpr uint32_t kMaxPayloadSize = 32 << 20;

// A number is never given to another kind.
enum class Kind : uint16_t {
  Description = 1,
  State = 2,
  Symbols = 3,
  Threads = 4,
  Text = 5,
  Pages = 6,
  Ending = 7,
  Selection = 8,
  Warning = 9,
  Sampling = 10,
  SampleTables = 11,
  Samples = 12,
  Names = 13,
  ClockStep = 14,
  BlockDevices = 15,
  Transcript = 32,  // As wire::kTranscriptKind.
};

enum class Packing : uint8_t { None, Zstd };

struct ChunkHeader {
  uint8_t version = kVersion;
  Packing packing = Packing::None;
  Kind kind = Kind::Description;
  uint32_t recording = 0;  // Random, so that traced text cannot pass for a chunk.
  uint32_t stream = 0;
  uint64_t position = 0;  // How many of the stream's events came before, kept or lost.
  uint32_t stored_size = 0;
  uint32_t size = 0;
  uint32_t checksum = 0;  // Of the stored bytes.

  std::string encode() const;
  // None unless `bytes` start with a sound header.
  static std::optional<ChunkHeader> decode(std::string_view bytes);
};

struct PagesPayload {
  std::optional<Loss> loss;
  std::string pages;
  static auto fields(auto& s) { return std::tie(s.loss, s.pages); }
};

constexpr uint32_t stream_of(Buffer buffer, uint32_t cpu) {
  return static_cast<uint32_t>(buffer) << 16 | cpu;
}
constexpr uint32_t cpu_of(uint32_t stream) { return stream & 0xffff; }

uint32_t checksum(std::string_view bytes);

// Keeps zstd's working memory from one chunk to the next.
class Packer {
 public:
  Packer();
  ~Packer();

  // The whole chunk. It fills in what `header` says of the payload.
  std::string pack(ChunkHeader header, std::string_view payload);
  // False if `stored` does not give what `header` says.
  bool unpack(const ChunkHeader& header, std::string_view stored, std::string& payload);

 private:
  struct Contexts;
  std::unique_ptr<Contexts> contexts_;
};

}  // namespace boardtap::recording
