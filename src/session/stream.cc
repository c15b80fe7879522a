#include "session/stream.h"

#include <fmt/core.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <filesystem>
#include <variant>

#include "base/clock.h"
#include "session/interrupt.h"
#include "session/record.h"

namespace boardtap::session {
namespace {

class Follower {
 public:
  Follower(Board& board, const compile::Places& places, Sink* file, Recording* recording,
           Console& console)
      : board_(board),
        agent_(board.agent()),
        places_(places),
        file_(file),
        recording_(recording),
        console_(console) {}

  int follow() {
    while (true) {
      const wire::ToHost message = agent_.next();
      if (const auto* done = std::get_if<wire::Done>(&message)) return finish(done->outcome);
      std::visit([this](const auto& chosen) { this->on(chosen); }, message);
    }
  }

 private:
  int finish(wire::Outcome outcome) {
    if (recording_ != nullptr) recording_->finish("");
    console_.stage("ran and cleaned up", start_);
    if (outcome == wire::Outcome::Cancelled) return kInterruptedStatus;
    if (outcome != wire::Outcome::Succeeded || console_.failed()) return 1;
    return output_closed_ ? kClosedOutputStatus : 0;
  }

  Sink& sink_for(wire::Stream stream) {
    if (stream == wire::Stream::Script) return file_ != nullptr ? *file_ : output_;
    return stream == wire::Stream::CommandOutput ? output_ : errors_;
  }

  // After FILE come FILE.1, FILE.2 and so on. A device or a pipe stays as it is.
  void next_file() {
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

  void on(const wire::Output& output) {
    if (output.stream == wire::Stream::NextFile) return next_file();
    Sink& sink = sink_for(output.stream);
    const int error = sink.write(output.bytes, [this] { agent_.heed_interrupts(); });
    if (error == 0) return;
    agent_.stop();
    if (error == EPIPE) {
      output_closed_ = true;
    } else {
      console_.error(
          Failure(fmt::format("cannot write {}: {}", sink.name(), std::strerror(error))));
    }
  }

  void on(const wire::Notice& notice) {
    if (notice.severity == wire::Severity::Detail) {
      console_.detail(notice.message);
      return;
    }
    if (notice.severity == wire::Severity::Note) return console_.say(notice.message);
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

  void on(const wire::Progress& progress) {
    if (monotonic_ns() - start_ < kSecond) return;
    console_.status(
        fmt::format("boardtap: attaching probes: {} of {}", progress.done, progress.total));
  }

  void on(const wire::Live& /*live*/) {
    console_.status("");
    console_.stage("live", start_);
    if (recording_ != nullptr) recording_->announce();
  }

  void on(const wire::Recorded& part) {
    if (recording_ == nullptr) agent_.fail_out_of_turn();
    recording_->take(part);
  }

  void on(const wire::AskSymbol& question) { agent_.answer(board_.name_symbol(question)); }
  void on(const wire::AskInput& /*question*/) { agent_.forward_input(); }
  void on(const auto& /*answer*/) { agent_.fail_out_of_turn(); }

  Board& board_;
  Agent& agent_;
  const compile::Places& places_;
  Sink* file_;
  Recording* recording_;
  std::string first_file_;
  uint64_t files_ = 0;  // After the first.
  Console& console_;
  Sink output_{STDOUT_FILENO, "standard output"};
  Sink errors_{STDERR_FILENO, "standard error"};
  const int64_t start_ = monotonic_ns();
  bool output_closed_ = false;
};

}  // namespace

int stream_run(Board& board, const compile::Places& places, Sink* file, Recording* recording,
               Console& console) {
  return Follower(board, places, file, recording, console).follow();
}

}  // namespace boardtap::session
