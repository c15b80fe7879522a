#include "session/record/transcript.h"

#include <fmt/core.h>
#include <sys/mman.h>

#include <filesystem>
#include <utility>

#include "recording/survey.h"
#include "session/record/record.h"
#include "wire/protocol/codec.h"
#include "wire/protocol/transcript.h"

namespace boardtap::session {
namespace {

constexpr uint32_t kMaxCpus = 8192;
// A transcript's first chunk says what it is, unless that is damaged.
constexpr size_t kKindOfFirstChunk = recording::kFileHeaderSize + 6;

struct Recipe {
  std::string writer;
  std::string clock;
  bool is_flight = false;
  recording::Selection selection;
  std::optional<wire::SamplingPlan> sampling;
  std::string sampled_event;
  static auto fields(auto& s) {
    return std::tie(s.writer, s.clock, s.is_flight, s.selection, s.sampling, s.sampled_event);
  }
};

bool starts_as_transcript(const std::string& path) {
  std::error_code missing;
  if (!std::filesystem::is_regular_file(path, missing)) return false;
  const Result<std::string> start = read_file(path, kKindOfFirstChunk + 1);
  return start && start->size() > kKindOfFirstChunk && start->back() == wire::kTranscriptKind;
}

class Digest {
 public:
  explicit Digest(const std::string& path) : survey_(path) {}

  Fd make() && {
    const auto stream = survey_.streams.find({recording::Kind::Transcript, 0});
    if (stream == survey_.streams.end()) return {};
    recording::Survey::Span span = stream->second;
    while (const std::optional<recording::Chunk> chunk = survey_.take(stream->first, span)) {
      const auto entry = survey_.load<wire::TranscriptEntry>(*chunk);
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
      throw Failure(fmt::format("'{}' is damaged or cut off before its first event", survey_.path),
                    {"if it reached its size limit, raise that with -S"});
    }
    return std::move(memory_);
  }

 private:
  void on(const wire::TranscriptOpening& opening) {
    Result<Recipe> recipe = wire::decode<Recipe>(opening.recipe);
    if (recording_ || !recipe || opening.cpus == 0 || opening.cpus > kMaxCpus) return;
    memory_.reset(::memfd_create("recording", MFD_CLOEXEC));
    if (!memory_) throw Failure(system_error("cannot read '" + survey_.path + "'"));
    options_.path = fmt::format("/proc/self/fd/{}", memory_.get());
    options_.writer = recipe->writer;
    options_.command_line = opening.command_line;
    options_.plan.clock = recipe->clock;
    options_.plan.flight = recipe->is_flight;
    options_.plan.sampling = recipe->sampling;
    options_.sampled_event = recipe->sampled_event;
    recipe->selection.is_followed = opening.is_followed;
    recording_.emplace(options_, console_)
        .replay({.machine = opening.machine,
                 .release = opening.release,
                 .build_id = opening.build_id,
                 .cpus = opening.cpus},
                recipe->selection);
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

  recording::Survey survey_;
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
  return wire::encode(Recipe{options.writer, plan.clock, plan.flight, selection_of(plan),
                             plan.sampling, options.sampled_event});
}

Fd digest_transcript(const std::string& path) {
  return starts_as_transcript(path) ? Digest(path).make() : Fd();
}

}  // namespace boardtap::session
