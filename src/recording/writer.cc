#include "recording/writer.h"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <chrono>
#include <condition_variable>
#include <map>
#include <mutex>
#include <random>
#include <thread>

#include "base/failure.h"
#include "linux/trace_page.h"
#include "recording/chunk.h"
#include "recording/sample_chunks.h"
#include "wire/protocol/codec.h"

namespace boardtap::recording {
namespace {

constexpr size_t kEntriesInChunk = 2048;
constexpr size_t kSamplesInChunk = 32768;
constexpr std::chrono::milliseconds kFlushPeriod{250};

// Takes what has been written to the disk. A slow disk holds up this thread, and not the link.
class Flusher {
 public:
  explicit Flusher(int file)
      : file_(file), thread_([this](const std::stop_token& stop) { run(stop); }) {}

  void mark_written() { is_dirty_ = true; }
  void flush() {
    // A pipe or a device has nothing to flush.
    if (::fdatasync(file_) != 0 && errno != EINVAL && errno != EROFS) error_ = errno;
  }
  int error() const { return error_; }

 private:
  void run(const std::stop_token& stop) {
    std::mutex mutex;
    std::unique_lock lock(mutex);
    std::condition_variable_any never;
    while (!never.wait_for(lock, stop, kFlushPeriod, [&] { return stop.stop_requested(); })) {
      if (is_dirty_.exchange(false)) flush();
    }
  }

  int file_;
  std::atomic<bool> is_dirty_ = false;
  std::atomic<int> error_ = 0;
  std::jthread thread_;
};

struct Progress {
  uint64_t position = 0;
  uint64_t time = 0;  // The latest so far.
  bool is_behind = false;
};

}  // namespace

struct Writer::Output {
  [[noreturn]] void fail() const {
    const std::string message = system_error(fmt::format("cannot write '{}'", name)).message;
    if (size <= wire::kFileHeaderSize) throw Failure(message);
    throw Failure(message, {fmt::format("its first {} bytes can be read", size)});
  }

  void check_flushes() const {
    errno = flusher.error();
    if (errno != 0) fail();
  }

  void put(std::string_view bytes) {
    check_flushes();
    if (!write_all(file.get(), bytes)) fail();
    size += bytes.size();
    flusher.mark_written();
  }

  void put(ChunkKind kind, const std::string& payload, uint32_t stream = 0, uint64_t position = 0) {
    if (payload.size() > wire::kMaxPayloadSize) {
      throw Failure(fmt::format("cannot write '{}': a part of it is over {} MB", name,
                                wire::kMaxPayloadSize >> 20));
    }
    put(packer.pack({.kind = kind, .recording = recording, .stream = stream, .position = position},
                    payload));
  }

  // Each chunk holds `wrap` of some of the entries, so that damage costs only those.
  template <class Entry, class Wrap = std::identity>
  void put_list(ChunkKind kind, const std::vector<Entry>& entries, const Wrap& wrap = {}) {
    for (size_t at = 0; at < entries.size(); at += kEntriesInChunk) {
      const Entry* first = &entries[at];
      const size_t count = std::min(kEntriesInChunk, entries.size() - at);
      put(kind, wire::encode(wrap(std::vector<Entry>(first, first + count))));
    }
  }

  void put_description() {
    put(ChunkKind::Description, wire::encode(description));
    put(ChunkKind::Selection, wire::encode(description.selection));
    if (sampling) put(ChunkKind::Sampling, wire::encode(*sampling));
  }

  // No event can be read without the description, so it is there before the state, after it, and
  // at the end.
  void put_streamed() {
    if (!std::exchange(has_streams, true)) put_description();
  }

  void put_pages(uint32_t stream, const PagesPayload& payload, uint64_t events) {
    put_streamed();
    uint64_t& position = streams[stream].position;
    put(ChunkKind::Pages, wire::encode(payload), stream, position);
    position += events + (payload.loss ? payload.loss->count : 0);
  }

  Fd file;
  std::string name;
  const Description description;
  std::optional<Sampling> sampling;
  TablesPayload tables;  // How long each is.
  uint64_t samples = 0;
  uint32_t recording = std::random_device()();
  uint64_t size = 0;
  bool has_streams = false;
  std::map<uint32_t, Progress> streams;
  Packer packer;
  Flusher flusher{file.get()};
};

Writer::Writer(Fd file, std::string name, const Description& description)
    : output_(new Output{std::move(file), std::move(name), description}) {
  output_->put(wire::file_header());
  output_->put_description();
}

Writer::~Writer() = default;

void Writer::write(const State& state) {
  const auto put = [&]<class Entry>(std::vector<Entry> State::*list) {
    output_->put_list(ChunkKind::State, state.*list, [&](std::vector<Entry> some) {
      State part{state.time};
      part.*list = std::move(some);
      return part;
    });
  };
  put(&State::threads);
  put(&State::processes);
  put(&State::mappings);
  put(&State::files);
  put(&State::interrupts);
  put(&State::interfaces);
  put(&State::modules);
  output_->put_list(ChunkKind::BlockDevices, state.block_devices);
}

void Writer::write(const std::vector<KernelSymbol>& symbols) {
  output_->put_list(ChunkKind::Symbols, symbols);
}

void Writer::write(const std::vector<Thread>& changes) {
  output_->put_streamed();
  output_->put_list(ChunkKind::Threads, changes);
}

void Writer::write(const std::vector<Text>& output) {
  output_->put_streamed();
  output_->put_list(ChunkKind::Text, output);
}

void Writer::write(const Sampling& sampling) {
  output_->sampling = sampling;
  output_->put(ChunkKind::Sampling, wire::encode(sampling));
}

void Writer::write(SampleTables added) {
  output_->put_streamed();
  TablesPayload& part = output_->tables;
  part.added = std::move(added);
  output_->put(ChunkKind::SampleTables, wire::encode(part));
  part.images += static_cast<uint32_t>(part.added.images.size());
  part.tasks += static_cast<uint32_t>(part.added.tasks.size());
  part.frames += static_cast<uint32_t>(part.added.frames.size());
}

void Writer::write(const std::vector<Sample>& samples, const std::vector<Loss>& losses) {
  output_->put_streamed();
  SamplesPayload part{losses};
  uint64_t time = 0;
  const auto put = [&] {
    output_->put(ChunkKind::Samples, wire::encode(part), 0, output_->samples);
    output_->samples += part.samples.size();
    part = {};
    time = 0;
  };
  for (const Sample& sample : samples) {
    if (part.samples.size() == kSamplesInChunk) put();
    const auto step = static_cast<int64_t>(sample.time - time);
    time = sample.time;
    part.samples.push_back(
        {step, sample.cpu, sample.task, sample.stack, sample.weight, sample.is_off_cpu});
  }
  put();
}

void Writer::write(const ImageNames& names) { output_->put(ChunkKind::Names, wire::encode(names)); }

Writer::Added Writer::write_pages(Buffer buffer, uint32_t cpu, std::string_view pages,
                                  uint64_t lost, Cause cause) {
  const uint32_t stream = stream_of(buffer, cpu);
  Progress& progress = output_->streams[stream];
  const uint64_t before = std::max(progress.time, output_->description.start);
  uint64_t first = before;
  Added added;
  linux::PageRecords records(pages, output_->description.word_size);
  for (std::string_view record; records.next(record);) {
    const uint64_t time = records.time();
    if (added.events++ == 0) first = std::max(first, time);
    const bool was_behind = std::exchange(progress.is_behind, time < progress.time);
    // A reader sees this in the pages, so it is not stored.
    if (progress.is_behind && !was_behind) {
      added.losses.push_back({time, progress.time, cpu, 0, Cause::ClockBackwards});
    }
    progress.time = std::max(progress.time, time);
  }
  PagesPayload payload{.pages = std::string(pages)};
  if (lost != 0) {
    payload.loss = Loss{before, first, cpu, lost == kUncounted ? 0 : lost, cause};
    added.losses.insert(added.losses.begin(), *payload.loss);
  }
  output_->put_pages(stream, payload, added.events);
  return added;
}

void Writer::write_loss(Buffer buffer, const Loss& loss) {
  output_->put_pages(stream_of(buffer, loss.cpu), {loss}, 0);
}

void Writer::write(const ClockStep& step) {
  output_->put(ChunkKind::ClockStep, wire::encode(step));
}

void Writer::write_warning(const std::string& text) {
  output_->put(ChunkKind::Warning, wire::encode(text));
}

void Writer::finish(const Ending& ending) {
  output_->put_description();
  // Only a later position shows a reader that a stream's last events are missing.
  for (const auto& [stream, progress] : output_->streams) {
    output_->put(ChunkKind::Pages, wire::encode(PagesPayload{}), stream, progress.position);
  }
  if (output_->sampling) write(std::vector<Sample>());
  output_->put(ChunkKind::Ending, wire::encode(ending));
  output_->flusher.flush();
  output_->check_flushes();
}

uint64_t Writer::size() const { return output_->size; }

}  // namespace boardtap::recording
