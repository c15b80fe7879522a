#include "session/record/transcript.h"

#include <fmt/core.h>
#include <sys/mman.h>

#include <filesystem>
#include <utility>

#include "recording/chunk_index.h"
#include "session/record/record.h"
#include "wire/protocol/codec.h"
#include "wire/stored/transcript.h"

namespace boardtap::session {
namespace {

// A transcript's first chunk says what it is, unless that is damaged.
constexpr size_t kKindOfFirstChunk = wire::kFileHeaderSize + 6;

bool starts_as_transcript(const std::string& path) {
  std::error_code missing;
  if (!std::filesystem::is_regular_file(path, missing)) return false;
  const Result<std::string> start = read_file(path, kKindOfFirstChunk + 1);
  return start && start->size() > kKindOfFirstChunk &&
         start->back() == static_cast<char>(wire::ChunkKind::Transcript);
}

class Replay {
 public:
  explicit Replay(const std::string& path) : index_(path) {}

  Fd make() && {
    const auto stream = index_.streams.find({wire::ChunkKind::Transcript, 0});
    if (stream == index_.streams.end()) return {};
    recording::ChunkIndex::Span span = stream->second;
    while (const std::optional<recording::Chunk> chunk = index_.take(stream->first, span)) {
      const auto entry = index_.load<wire::TranscriptEntry>(*chunk);
      if (!entry) continue;
      missing_ += chunk->header.position != next_ ? 1 : 0;
      next_ = chunk->header.position + 1;
      if (!recording_ && !std::holds_alternative<wire::TranscriptOpening>(*entry)) break;
      std::visit([this](const auto& chosen) { this->on(chosen); }, *entry);
    }
    if (recording_ && missing_ > 0) {
      recording_->keep_warning("the file has since been damaged, and those parts are left out");
    }
    if (recording_) recording_->finish(failure_);
    if (!recording_ || std::filesystem::file_size(options_.path) == 0) {
      throw Failure(fmt::format("'{}' is damaged or cut off before its first event", index_.path),
                    {"if it reached its size limit, raise that with -S"});
    }
    return std::move(memory_);
  }

 private:
  void on(const wire::TranscriptOpening& opening) {
    const Result<wire::Recipe> recipe = wire::decode<wire::Recipe>(opening.recipe);
    if (recording_ || !recipe || opening.cpus == 0 || opening.cpus > wire::kMaxCpus) return;
    memory_.reset(::memfd_create("recording", MFD_CLOEXEC));
    if (!memory_) throw Failure(system_error("cannot read '" + index_.path + "'"));
    options_.path = fmt::format("/proc/self/fd/{}", memory_.get());
    options_.writer = recipe->writer;
    options_.command_line = opening.command_line;
    options_.plan.clock = recipe->clock;
    options_.plan.flight = recipe->is_flight;
    if (const auto& sampling = recipe->sampling) {
      options_.plan.sampling = {.frequency = sampling->frequency,
                                .period = sampling->period,
                                .stack_size = sampling->stack_size,
                                .off_cpu = sampling->off_cpu,
                                .is_alone = sampling->has_no_events};
    }
    options_.sampled_event = recipe->sampled_event;
    recording::Selection selection{opening.is_followed};
    for (const auto& [event, filter] : recipe->filters)
      selection.filters.push_back({event, filter});
    recording_.emplace(options_, console_)
        .replay({.machine = opening.machine,
                 .release = opening.release,
                 .build_id = opening.build_id,
                 .cpus = opening.cpus},
                selection);
  }

  void on(const wire::Recorded& part) {
    try {
      recording_->take(part);
    } catch (const LinkFailure&) {
      missing_++;
    }
  }

  void on(const wire::TranscriptWarning& warning) { recording_->keep_warning(warning.text); }
  void on(const wire::TranscriptEnding& ending) { failure_ = ending.failure; }

  recording::ChunkIndex index_;
  Console console_;
  RecordOptions options_;
  Fd memory_;
  std::optional<Recording> recording_;
  uint64_t next_ = 0;
  uint64_t missing_ = 0;
  std::string failure_ = "it is cut short, or is still being recorded";
};

}  // namespace

std::string recipe_of(const RecordOptions& options, const wire::RecordingPlan& plan) {
  wire::Recipe recipe{options.writer, plan.clock, plan.flight, plan.target_only};
  for (const auto& [event, filter] : selection_of(plan).filters) {
    recipe.filters.emplace_back(event, filter);
  }
  if (const auto& sampling = plan.sampling) {
    recipe.sampling = {.frequency = sampling->frequency,
                       .period = sampling->period,
                       .stack_size = sampling->stack_size,
                       .off_cpu = sampling->off_cpu,
                       .has_no_events = sampling->is_alone};
  }
  recipe.sampled_event = options.sampled_event;
  return wire::encode(recipe);
}

Fd replay_transcript(const std::string& path) {
  return starts_as_transcript(path) ? Replay(path).make() : Fd();
}

}  // namespace boardtap::session
