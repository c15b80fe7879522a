// The header of a .btr file, and of each of its chunks.
//
// FROZEN: these types are part of the .btr format. See wire/stored/transcript.h.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace boardtap::wire {

// Raise it only if an older reader would be misled. A new kind of chunk is no reason to.
inline constexpr uint32_t kBtrVersion = 1;

// A file starts with this and the version, in 4 bytes.
inline constexpr std::string_view kFileMark{"\211BTR\r\n\032\n", 8};
inline constexpr size_t kFileHeaderSize = 12;

inline constexpr std::string_view kChunkMark = "\267BTC";
inline constexpr size_t kChunkHeaderSize = 40;
inline constexpr uint32_t kMaxPayloadSize = 32 << 20;

// A number is never given to another kind.
enum class ChunkKind : uint16_t {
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
  Transcript = 32,
};

enum class Packing : uint8_t { None, Zstd };

struct ChunkHeader {
  uint8_t version = kBtrVersion;
  Packing packing = Packing::None;
  ChunkKind kind = ChunkKind::Description;
  uint32_t recording = 0;  // Random, so that traced text cannot pass for a chunk.
  uint32_t stream = 0;
  uint64_t position = 0;  // How many of the stream's events came before, kept or lost.
  uint32_t stored_size = 0;
  uint32_t size = 0;
  uint32_t checksum = 0;  // Of the stored bytes.
};

std::string file_header();
std::string encode_header(const ChunkHeader& header);

}  // namespace boardtap::wire
