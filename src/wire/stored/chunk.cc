#include "wire/stored/chunk.h"

#include "wire/protocol/frames.h"

namespace boardtap::wire {
namespace {

template <class... Word>
void append(std::string& bytes, Word... words) {
  (bytes.append(reinterpret_cast<const char*>(&words), sizeof words), ...);
}

}  // namespace

std::string file_header() {
  std::string bytes(kFileMark);
  append(bytes, kBtrVersion);
  return bytes;
}

std::string encode_header(const ChunkHeader& header) {
  std::string bytes(kChunkMark);
  append(bytes, header.version, header.packing, header.kind, header.recording, header.stream,
         header.position, header.stored_size, header.size, header.checksum);
  append(bytes, crc32(bytes));
  return bytes;
}

}  // namespace boardtap::wire
