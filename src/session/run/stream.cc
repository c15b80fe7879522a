#include "session/run/stream.h"

#include <fmt/core.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <filesystem>
#include <utility>

#include "base/clock.h"
#include "client/run_handler.h"
#include "session/record/record.h"
#include "session/run/symbolizer.h"
#include "session/terminal/progress.h"

namespace boardtap::session {
namespace {

class RunPrinter final : public client::RunHandler {
 public:
  RunPrinter(Board& board, const compile::Places& places, Sink* file, Recording* recording,
             const ScriptReader* reader, Console& console)
      : agent_(board.agent()),
        symbolizer_(board),
        places_(places),
        file_(file),
        recording_(recording),
        reader_(reader),
        console_(console) {}

  int follow() {
    const wire::Outcome outcome = agent_.follow(*this, symbolizer_);
    finish_reading();
    if (recording_ != nullptr) recording_->finish("");
    console_.stage("ran and cleaned up", start_);
    if (console_.failed() && outcome != wire::Outcome::Cancelled) return 1;
    return client::exit_status(outcome, output_closed_);
  }

  void finish_reading() {
    const ScriptReader* reader = std::exchange(reader_, nullptr);
    if (reader == nullptr || !is_live_) return;
    write(wire::Stream::Script, reader->finish());
    if (lost_hits_ == 0) return;
    console_.error(Failure(reader->describe_loss(lost_hits_)));
  }

 private:
  Sink& sink_for(wire::Stream stream) {
    if (stream == wire::Stream::Script) return file_ != nullptr ? *file_ : output_;
    const bool is_taken = reader_ != nullptr && reader_->needs_whole_output && file_ == nullptr;
    return stream == wire::Stream::CommandOutput && !is_taken ? output_ : errors_;
  }

  // After FILE come FILE.1, FILE.2 and so on. A device or a pipe stays as it is.
  void on(const wire::NextFile& /*request*/) override {
    if (file_ == nullptr) return;
    if (files_ == 0) first_file_ = file_->name();
    std::error_code unreadable;
    if (!std::filesystem::is_regular_file(file_->name(), unreadable) && !unreadable) return;
    try {
      *file_ = Sink::create(fmt::format("{}.{}", first_file_, ++files_));
    } catch (const Failure& failure) {
      console_.error(failure);
      agent_.stop();
    }
  }

  void on(const wire::Output& output) override {
    if (reader_ == nullptr || output.stream != wire::Stream::Script) {
      return write(output.stream, output.bytes);
    }
    write(output.stream, reader_->read(output.bytes));
    if (reader_->has_ended()) agent_.stop();
  }

  void write(wire::Stream stream, std::string_view bytes) {
    Sink& sink = sink_for(stream);
    const int error = sink.write(bytes, [this] { agent_.heed_interrupts(); });
    if (error == 0) return;
    agent_.stop();
    if (error == EPIPE) {
      output_closed_ = true;
    } else {
      console_.error(
          Failure(fmt::format("cannot write {}: {}", sink.name(), std::strerror(error))));
    }
  }

  void on(const wire::Notice& notice) override {
    if (notice.severity == wire::Severity::Detail) return console_.detail(notice.message);
    if (notice.severity == wire::Severity::Note) return console_.say(notice.message);
    if (reader_ != nullptr && notice.lost_hits != 0) {
      lost_hits_ += notice.lost_hits;
      return;
    }
    if (recording_ != nullptr && notice.is_loss) recording_->keep_warning(notice.message);
    std::vector<std::string> notes;
    if (!notice.point.empty()) notes.push_back("in probe " + notice.point);
    if (!notice.advice.empty()) notes.push_back(notice.advice);
    lang::Diagnostic diagnostic = places_.diagnostic(notice.place, notice.message, notes);
    if (notice.severity == wire::Severity::Warning) {
      console_.warning(std::move(diagnostic));
    } else {
      console_.error(std::move(diagnostic));
    }
  }

  void on(const wire::Progress& progress) override { progress_.show(progress, monotonic_ns()); }

  void on(const wire::Live& /*live*/) override {
    console_.status("");
    is_live_ = true;
    console_.stage("live", start_);
    if (recording_ != nullptr) recording_->announce();
  }

  void on(const wire::Recorded& part) override { recording_->take(part); }

  void on(const wire::AskToSymbolize& /*request*/) override {
    if (recording_ != nullptr) recording_->name_samples();
  }

  Agent& agent_;
  Symbolizer symbolizer_;
  const compile::Places& places_;
  Sink* file_;
  Recording* recording_;
  const ScriptReader* reader_;
  uint64_t lost_hits_ = 0;  // The reader tells of them, once it has finished.
  std::string first_file_;
  uint64_t files_ = 0;  // After the first.
  Console& console_;
  Sink output_{STDOUT_FILENO, "standard output"};
  Sink errors_{STDERR_FILENO, "standard error"};
  ProgressMeter progress_{console_, ::isatty(STDERR_FILENO) != 0};
  const int64_t start_ = monotonic_ns();
  bool is_live_ = false;
  bool output_closed_ = false;
};

}  // namespace

int stream_run(Board& board, const compile::Places& places, Sink* file, Recording* recording,
               const ScriptReader* reader, Console& console) {
  RunPrinter printer(board, places, file, recording, reader, console);
  if (reader != nullptr) reader->start(board.for_compiler().facts);
  try {
    return printer.follow();
  } catch (const Failure&) {
    printer.finish_reading();
    throw;
  }
}

}  // namespace boardtap::session
