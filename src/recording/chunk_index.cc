#include "recording/chunk_index.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <iterator>

#include "base/failure.h"
#include "linux/trace_page.h"

namespace boardtap::recording {
namespace {

constexpr size_t kSearchBlock = 4096;
// How far to look for a chunk in a file that does not start as a recording does.
constexpr uint64_t kFurthestFirstChunk = 64 << 20;
constexpr uint32_t kMaxCpus = 8192;
// What stays in memory may unpack to this much, plus this multiple of its size in the file.
constexpr uint64_t kHeldFreely = 8 << 20;
constexpr uint64_t kHeldPerStoredByte = 32;

bool is_possible(const Description& description) {
  return description.cpus >= 1 && description.cpus <= kMaxCpus &&
         (description.word_size == sizeof(uint32_t) || description.word_size == sizeof(uint64_t)) &&
         description.page_size >= 1024 && description.page_size <= 1 << 20;
}

template <class T>
void extend(std::vector<T>& all, std::vector<T>& more) {
  std::ranges::move(more, std::back_inserter(all));
}

template <class T>
void extend(std::vector<T>& all, T& one) {
  all.push_back(std::move(one));
}

void extend(State& all, State& more) {
  all.time = more.time;
  extend(all.threads, more.threads);
  extend(all.processes, more.processes);
  extend(all.mappings, more.mappings);
  extend(all.files, more.files);
  extend(all.interrupts, more.interrupts);
  extend(all.interfaces, more.interfaces);
  extend(all.modules, more.modules);
}

// False if there is no part.
template <class Whole, class Part>
bool append(Whole& whole, std::optional<Part> part) {
  if (part) extend(whole, *part);
  return part.has_value();
}

}  // namespace

ChunkIndex::ChunkIndex(std::string file_path, Fd file)
    : path(std::move(file_path)), file_(std::move(file)) {
  if (!file_) file_.reset(::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  const std::string cannot = fmt::format("cannot read '{}'", path);
  struct stat status {};
  if (!file_ || ::fstat(file_.get(), &status) != 0) throw Failure(system_error(cannot));
  if (S_ISDIR(status.st_mode)) throw Failure(cannot + ": it is a directory");
  if (!S_ISREG(status.st_mode)) {
    throw Failure(cannot + ": it is not a regular file",
                  {"boardtap must seek in a recording: copy it to a file first"});
  }
  size = static_cast<uint64_t>(status.st_size);

  std::string start;
  read(0, wire::kFileHeaderSize, start);
  const bool is_marked = wire::kFileMark.starts_with(start.substr(0, wire::kFileMark.size()));
  const uint64_t whole = size;
  if (!is_marked) size = std::min(size, kFurthestFirstChunk);
  const std::optional<Chunk> first = search(0);
  size = whole;
  if (!first && (!is_marked || size == 0)) {
    throw Failure(fmt::format("'{}' is {}", path, size == 0 ? "empty" : "not a recording"),
                  {"'boardtap record' makes one"});
  }
  const auto claimed = linux::word_in<uint32_t>(start, wire::kFileMark.size());
  const uint32_t version = first ? first->header.version : claimed;
  if (version > wire::kBtrVersion) {
    throw Failure(fmt::format("'{}' is in format {}, and this boardtap reads up to format {}", path,
                              version, wire::kBtrVersion),
                  {"use a later boardtap"});
  }
  if (!first) return;
  recording_ = first->header.recording;
  walk(is_marked && claimed == version ? wire::kFileHeaderSize : 0);
  if (description && selection_) description->selection = std::move(*selection_);
}

void ChunkIndex::walk(uint64_t offset) {
  readable_end = offset;
  uint64_t read_in_vain = 0;
  while (const std::optional<Chunk> chunk = search(offset)) {
    // Bytes may be missing from an unsound chunk, so the next can start inside it.
    offset = chunk->offset + wire::kChunkHeaderSize;
    if (!read_stored(*chunk) || !note(*chunk)) {
      if (chunk->end() > size) continue;
      // Unsound chunks that lie inside each other would have the file read over and over.
      read_in_vain += chunk->header.stored_size;
      if (read_in_vain > 2 * size) offset = chunk->end();
      continue;
    }
    note_damage(readable_end, chunk->offset);
    offset = readable_end = chunk->end();
  }
  if (ending) note_damage(readable_end, size);
}

void ChunkIndex::note_damage(uint64_t from, uint64_t to) {
  if (from < to) damage.push_back({from, to - from});
}

bool ChunkIndex::admit(const ChunkHeader& header) {
  const uint64_t stored = held_stored_ + header.stored_size;
  if (held_ + header.size > kHeldFreely + kHeldPerStoredByte * stored) return false;
  held_ += header.size;
  held_stored_ = stored;
  return true;
}

bool ChunkIndex::note(const Chunk& chunk) {
  const ChunkHeader& header = chunk.header;
  switch (header.kind) {
    case ChunkKind::Description:
      if (description) return true;
      description = load<Description>(chunk);
      if (description && !is_possible(*description)) description.reset();
      return description.has_value();
    case ChunkKind::Selection:
      if (!selection_ && admit(header)) selection_ = load<Selection>(chunk);
      return selection_.has_value();
    case ChunkKind::Sampling:
      if (!sampling && admit(header)) sampling = load<Sampling>(chunk);
      return sampling.has_value();
    case ChunkKind::Warning:
      return admit(header) && append(warnings, load<std::string>(chunk));
    case ChunkKind::ClockStep:
      return admit(header) && append(clock_steps, load<ClockStep>(chunk));
    case ChunkKind::State:
      return admit(header) && append(state, load<State>(chunk));
    case ChunkKind::BlockDevices:
      return admit(header) && append(state.block_devices, load<std::vector<BlockDevice>>(chunk));
    case ChunkKind::Ending:
      ending = load<Ending>(chunk);
      return ending.has_value();
    case ChunkKind::Symbols:
    case ChunkKind::SampleTables:
    case ChunkKind::Names:
      if (header.stream != 0 || !admit(header)) return false;
      break;
    case ChunkKind::Threads:
    case ChunkKind::Text:
    case ChunkKind::Samples:
    case ChunkKind::Transcript:
      if (header.stream != 0) return false;
      break;
    case ChunkKind::Pages:
      if (header.stream > stream_of(Buffer::TopLevel, kMaxCpus)) return false;
      break;
    default:
      ++unknown_chunks;
      return true;
  }
  streams.try_emplace({header.kind, header.stream}, Span{chunk.offset}).first->second.last =
      chunk.offset;
  return true;
}

std::optional<Chunk> ChunkIndex::take(const StreamName& name, Span& span) const {
  while (span.next <= span.last) {
    const auto hole = std::ranges::lower_bound(damage, span.next, {}, &Damage::offset);
    if (hole != damage.end() && hole->offset == span.next) span.next += hole->size;
    const std::optional<Chunk> chunk = chunk_at(span.next);
    if (!chunk) throw Failure(fmt::format("'{}' changed while it was being read", path));
    span.next = chunk->end();
    if (chunk->header.kind == name.first && chunk->header.stream == name.second) return chunk;
  }
  return std::nullopt;
}

std::optional<Chunk> ChunkIndex::chunk_at(uint64_t offset) const {
  std::string bytes;
  read(offset, wire::kChunkHeaderSize, bytes);
  const std::optional<ChunkHeader> header = decode_header(bytes);
  if (!header || header->recording != recording_.value_or(header->recording)) return std::nullopt;
  return Chunk{*header, offset};
}

std::optional<Chunk> ChunkIndex::search(uint64_t offset) const {
  if (auto chunk = chunk_at(offset)) return chunk;
  std::string block;
  for (; offset < size; offset += kSearchBlock) {
    read(offset, kSearchBlock + wire::kChunkMark.size() - 1, block);
    for (size_t at = 0; (at = block.find(wire::kChunkMark, at)) != std::string::npos; at++) {
      if (auto chunk = chunk_at(offset + at)) return chunk;
    }
  }
  return std::nullopt;
}

bool ChunkIndex::read_stored(const Chunk& chunk) const {
  if (chunk.end() > size) return false;
  read(chunk.offset + wire::kChunkHeaderSize, chunk.header.stored_size, stored_);
  return stored_.size() == chunk.header.stored_size && checksum(stored_) == chunk.header.checksum;
}

void ChunkIndex::read(uint64_t offset, size_t count, std::string& bytes) const {
  bytes.resize(std::min<uint64_t>(count, size - std::min(offset, size)));
  size_t done = 0;
  while (done < bytes.size()) {
    const ssize_t got =
        ::pread(file_.get(), &bytes[done], bytes.size() - done, static_cast<off_t>(offset + done));
    if (got < 0 && errno == EINTR) continue;
    if (got <= 0) break;
    done += static_cast<size_t>(got);
  }
  bytes.resize(done);
}

}  // namespace boardtap::recording
