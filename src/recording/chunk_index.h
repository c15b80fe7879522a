// The index of a .btr file, made in one pass: where each stream's chunks are, what is damaged, and
// the contents of the chunks that belong to no stream.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "base/file.h"
#include "recording/chunk.h"
#include "recording/reader.h"
#include "wire/protocol/codec.h"

namespace boardtap::recording {

struct Chunk {
  ChunkHeader header;
  uint64_t offset = 0;
  uint64_t end() const { return offset + wire::kChunkHeaderSize + header.stored_size; }
};

struct ChunkIndex {
  // Throws as Reader's constructor does.
  explicit ChunkIndex(std::string file_path, Fd file = {});

  using StreamName = std::pair<ChunkKind, uint32_t>;
  // What is left of a stream: the offsets of its next chunk or one before it, and of its last.
  struct Span {
    uint64_t next = 0;
    uint64_t last = 0;
  };
  // The stream's next sound chunk, if it has one.
  std::optional<Chunk> take(const StreamName& name, Span& span) const;

  // None if it is not what its kind should hold.
  template <class Payload>
  std::optional<Payload> load(const Chunk& chunk) const {
    if (!read_stored(chunk) || !packer_.unpack(chunk.header, stored_, payload_)) return {};
    Result<Payload> payload = wire::decode<Payload>(payload_);
    if (!payload) return {};
    return std::move(*payload);
  }

  // Calls `visit` with the header and the load() of each chunk of a kind that has one stream.
  template <class Payload, class Visit>
  void for_each(ChunkKind kind, const Visit& visit) const {
    const auto stream = streams.find({kind, 0});
    if (stream == streams.end()) return;
    Span span = stream->second;
    while (const std::optional<Chunk> chunk = take(stream->first, span)) {
      std::optional<Payload> payload = load<Payload>(*chunk);
      visit(chunk->header, payload);
    }
  }

  std::string path;
  uint64_t size = 0;
  std::optional<Description> description;
  State state;
  std::optional<Sampling> sampling;
  std::optional<Ending> ending;
  std::vector<ClockStep> clock_steps;
  std::vector<std::string> warnings;
  std::map<StreamName, Span> streams;
  std::vector<Damage> damage;
  uint64_t readable_end = 0;  // Of the last sound chunk.
  uint64_t unknown_chunks = 0;

 private:
  void walk(uint64_t offset);
  // False if it is unsound after all.
  bool note(const Chunk& chunk);
  // Counts a chunk that stays in memory. False if it unpacks to more than a real one would.
  bool admit(const ChunkHeader& header);
  void note_damage(uint64_t from, uint64_t to);
  std::optional<Chunk> chunk_at(uint64_t offset) const;
  std::optional<Chunk> search(uint64_t offset) const;
  bool read_stored(const Chunk& chunk) const;
  // Fewer bytes at the end of the file, and none where the disk cannot be read.
  void read(uint64_t offset, size_t count, std::string& bytes) const;

  Fd file_;
  std::optional<uint32_t> recording_;
  std::optional<Selection> selection_;
  uint64_t held_ = 0;  // By admitted chunks, unpacked and as stored.
  uint64_t held_stored_ = 0;
  mutable Packer packer_;
  mutable std::string stored_;
  mutable std::string payload_;
};

}  // namespace boardtap::recording
