#include "recording/chunk.h"

#include <zlib.h>
#include <zstd.h>

#include "linux/trace_page.h"

namespace boardtap::recording {
namespace {

using linux::word_in;

constexpr int kZstdLevel = 1;
constexpr size_t kHeaderChecksumAt = wire::kChunkHeaderSize - 4;

}  // namespace

uint32_t checksum(std::string_view bytes) {
  return static_cast<uint32_t>(
      ::crc32_z(0, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size()));
}

std::optional<ChunkHeader> decode_header(std::string_view bytes) {
  if (bytes.size() < wire::kChunkHeaderSize || !bytes.starts_with(wire::kChunkMark) ||
      word_in<uint32_t>(bytes, kHeaderChecksumAt) != checksum(bytes.substr(0, kHeaderChecksumAt))) {
    return std::nullopt;
  }
  const ChunkHeader header{word_in<uint8_t>(bytes, 4),
                           static_cast<wire::Packing>(word_in<uint8_t>(bytes, 5)),
                           static_cast<ChunkKind>(word_in<uint16_t>(bytes, 6)),
                           word_in<uint32_t>(bytes, 8),
                           word_in<uint32_t>(bytes, 12),
                           word_in<uint64_t>(bytes, 16),
                           word_in<uint32_t>(bytes, 24),
                           word_in<uint32_t>(bytes, 28),
                           word_in<uint32_t>(bytes, 32)};
  if (header.size > wire::kMaxPayloadSize || header.stored_size > wire::kMaxPayloadSize)
    return std::nullopt;
  return header;
}

Packer::Packer()
    : packing_(ZSTD_createCCtx(), ZSTD_freeCCtx), unpacking_(ZSTD_createDCtx(), ZSTD_freeDCtx) {}

std::string Packer::pack(ChunkHeader header, std::string_view payload) {
  std::string packed(payload.size(), '\0');
  const size_t size = ZSTD_compressCCtx(packing_.get(), packed.data(), packed.size(),
                                        payload.data(), payload.size(), kZstdLevel);
  // It fails if the payload would grow.
  header.packing = ZSTD_isError(size) != 0 ? wire::Packing::None : wire::Packing::Zstd;
  const std::string_view stored =
      header.packing == wire::Packing::Zstd ? std::string_view(packed).substr(0, size) : payload;
  header.stored_size = static_cast<uint32_t>(stored.size());
  header.size = static_cast<uint32_t>(payload.size());
  header.checksum = checksum(stored);
  return wire::encode_header(header).append(stored);
}

bool Packer::unpack(const ChunkHeader& header, std::string_view stored, std::string& payload) {
  if (header.packing == wire::Packing::None) {
    payload = stored;
    return header.size == stored.size();
  }
  if (header.packing != wire::Packing::Zstd) return false;
  payload.resize(header.size);
  return ZSTD_decompressDCtx(unpacking_.get(), payload.data(), payload.size(), stored.data(),
                             stored.size()) == payload.size();
}

}  // namespace boardtap::recording
