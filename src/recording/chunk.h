// Packs and unpacks the chunks of a recording.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <tuple>

#include "recording/contents.h"
#include "wire/stored/chunk.h"

struct ZSTD_CCtx_s;
struct ZSTD_DCtx_s;

namespace boardtap::recording {

using wire::ChunkHeader;
using wire::ChunkKind;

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
// None unless `bytes` start with a sound header.
std::optional<ChunkHeader> decode_header(std::string_view bytes);

// Keeps zstd's working memory from one chunk to the next.
class Packer {
 public:
  Packer();

  // The whole chunk. It fills in what `header` says of the payload.
  std::string pack(ChunkHeader header, std::string_view payload);
  // False if `stored` does not give what `header` says.
  bool unpack(const ChunkHeader& header, std::string_view stored, std::string& payload);

 private:
  std::unique_ptr<ZSTD_CCtx_s, size_t (*)(ZSTD_CCtx_s*)> packing_;
  std::unique_ptr<ZSTD_DCtx_s, size_t (*)(ZSTD_DCtx_s*)> unpacking_;
};

}  // namespace boardtap::recording
