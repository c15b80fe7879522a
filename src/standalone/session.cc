#include "standalone/session.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <memory>
#include <optional>
#include <utility>

#include "base/parse.h"
#include "base/unicode.h"
#include "standalone/addresses.h"
#include "standalone/agent.h"
#include "standalone/files.h"
#include "wire/runtime/keyboard.h"

namespace boardtap::standalone {
namespace {

using wire::Severity;

constexpr uint64_t kMinFlightBuffer = 16 << 10;

std::string notes(const std::string& advice) {
  std::string text;
  for (const std::string_view line : split_lines(advice)) text += "note: " + printable(line) + "\n";
  return text;
}

class Session final : public client::RunHandler {
 public:
  Session(Payload& payload, const Settings& settings, Fd waiting)
      : payload_(payload),
        built_(payload.contents),
        settings_(settings),
        waiting_(std::move(waiting)) {}

  int execute() {
    const Result<wire::Outcome> outcome = run();
    if (!outcome) fail(outcome.error());
    if (transcript_) end_recording();
    return has_failed_ ? 1 : client::exit_status(*outcome, is_output_closed_);
  }

 private:
  Result<wire::Outcome> run() {
    Result<std::unique_ptr<Agent>> started = Agent::spawn(settings_.output.empty());
    BOARDTAP_TRY(started);
    agent_ = std::move(*started);
    const wire::Features& needed = built_.facts.features;
    const Result<wire::Facts> board = agent_->facts(needed.kprobe_events || needed.bpf);
    BOARDTAP_TRY(board);
    BOARDTAP_TRY(check_board(built_, *board));
    for (const wire::CarriedFile& file : built_.files) BOARDTAP_TRY(push(file));
    if (built_.start.options.recording) {
      BOARDTAP_TRY(prepare_recording(*board));
    } else if (!settings_.output.empty()) {
      BOARDTAP_TRY(files_.emplace(settings_).next());
    }

    const wire::Keyboard keyboard(built_.start.plan);
    BOARDTAP_TRY(agent_->start(std::move(built_.start)));
    return agent_->follow(*this, addresses_);
  }

  Status push(const wire::CarriedFile& file) {
    for (const wire::Piece& piece : file.chunks) {
      Result<std::string> bytes = payload_.read(piece);
      BOARDTAP_TRY(bytes);
      const auto pushed =
          agent_->push({file.name, file.mode, std::move(*bytes), &piece == &file.chunks.back()});
      BOARDTAP_TRY(pushed);
      if (const std::optional<std::string>& refusal = *pushed) {
        return Error{*refusal,
                     "its embedded files are unpacked in $TMPDIR, or else beside this one"};
      }
    }
    return ok();
  }

  // A vmlinux holds events that its kernel never offers, such as those of unused system calls.
  Status keep_available(std::vector<wire::ChosenEvent>& events) {
    if (events.empty()) return ok();
    auto answer = agent_->read({"available_events", wire::AskFile::Source::Tracefs});
    BOARDTAP_TRY(answer);
    std::optional<std::string>& list = *answer;
    if (!list) return Error{"this kernel shows no events", "'boardtap doctor' says why"};
    std::ranges::replace(list->insert(0, "\n"), ':', '/');
    std::erase_if(events, [&](const wire::ChosenEvent& event) {
      return event.optional && list->find("\n" + event.name + "\n") == std::string::npos;
    });
    return events.empty() ? Status(Error{"this kernel has none of the events to record"}) : ok();
  }

  Status prepare_recording(const wire::Facts& board) {
    if (board.uid != 0) return Error{"recordings need root", "run this file as root"};
    wire::RunOptions& options = built_.start.options;
    std::optional<wire::RecordingPlan>& plan = options.recording;
    BOARDTAP_TRY(keep_available(plan->events));
    if (plan->target_only && options.pid == 0 && !options.command) {
      return Error{"this file records one program", "name it with -c or -x"};
    }
    auto& sampling = plan->sampling;
    if (!sampling || !sampling->is_alone) {
      plan->target_only |= options.pid != 0;
      if (sampling) sampling->follows_target = plan->target_only;
    }
    plan->buffer_size = built_.start.plan.limits.buffer_size;
    // The newest events of a flight recording come last, so they would be the ones not to fit.
    if (plan->flight && plan->buffer_size == 0) {
      const uint64_t all = std::min(settings_.size_limit / 2, board.memory / 16);
      plan->buffer_size = static_cast<uint32_t>(std::max(all / board.cpus, kMinFlightBuffer));
    }
    return transcript_.emplace(settings_).claim({built_.recipe, settings_.command_line,
                                                 board.machine, board.release, board.build_id,
                                                 board.cpus, plan->target_only});
  }

  void record(const wire::TranscriptEntry& entry) {
    check(transcript_->add(entry));
    if (transcript_->is_full()) agent_->stop();
  }

  void end_recording() {
    if (!transcript_->has_begun()) return;
    const std::string limit = std::to_string(settings_.size_limit >> 10) + " KB";
    if (transcript_->is_full()) {
      first_error_ = "it reached its size limit of " + limit;
      on(wire::Notice{Severity::Warning, "the recording reached its size limit of " + limit,
                      "-S raises it"});
      if (!is_live_) fail({"the board's state alone does not fit, so nothing was recorded"});
    }
    const Status finished = transcript_->finish(first_error_);
    if (!finished) return fail(finished.error());
    say("wrote " + settings_.output + ": " + std::to_string((transcript_->size() + 1023) >> 10) +
        " KB, for 'boardtap report'");
  }

  void tell(std::string_view text) {
    // In the background, what would be lost goes to a file that is made only if it is needed.
    if (is_detached_ && !log_) {
      log_.reset(::open((settings_.output + ".log").c_str(),
                        O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666));
    }
    (void)write_all(is_detached_ ? log_.get() : STDERR_FILENO, text);
  }

  void say(const std::string& line) { tell("boardtap: " + printable(line) + "\n"); }

  void fail(const Error& error) {
    if (!std::exchange(has_failed_, true) && first_error_.empty()) first_error_ = error.message;
    tell(error_text(error));
  }

  void check(const Status& status) {
    if (status) return;
    fail(status.error());
    agent_->stop();
  }

  void on(const wire::Output& output) override {
    using wire::Stream;
    const bool is_for_file = output.stream == Stream::Script && files_;
    if (output.bytes.empty() || (is_for_file ? is_file_broken_ : is_output_broken_)) return;
    if (is_for_file) {
      const Status written = files_->write(output.bytes);
      is_file_broken_ = !written;
      return check(written);
    }
    if (output.stream == Stream::Script && is_detached_) return;  // It is in the recording.
    if (output.stream == Stream::CommandErrors || is_detached_) return tell(output.bytes);
    if (write_all(STDOUT_FILENO, output.bytes)) return;
    is_output_broken_ = true;
    is_output_closed_ = errno == EPIPE;
    if (!is_output_closed_) fail(system_error("cannot write standard output"));
    agent_->stop();
  }

  void on(const wire::Notice& notice) override {
    if (notice.severity == Severity::Detail && !settings_.is_verbose) return;
    if (notice.severity == Severity::Detail || notice.severity == Severity::Note) {
      return say(notice.message);
    }
    if (transcript_ && transcript_->has_begun() && notice.is_loss) {
      record(wire::TranscriptWarning{notice.message});
    }
    const bool is_error = notice.severity == Severity::Error;
    if (!is_error && settings_.hides_warnings) return;
    has_failed_ |= is_error;
    std::string_view message = notice.message;
    if (message.ends_with('\n')) message.remove_suffix(1);
    std::string text = (is_error ? "error: " : "warning: ") + printable(message) + "\n";
    if (notice.place - 1 < built_.places.size()) text += built_.places[notice.place - 1];
    if (!notice.point.empty()) text += notes("in probe " + notice.point);
    tell(text + notes(notice.advice));
  }

  void on(const wire::Live& /*live*/) override {
    is_live_ = true;
    if (settings_.is_verbose) say("live");
    if (transcript_ && !waiting_) say("recording to " + settings_.output + "; Ctrl-C ends it");
    if (!waiting_) return;
    const Fd nothing(::open("/dev/null", O_RDWR | O_CLOEXEC));
    for (int stream = 0; stream <= STDERR_FILENO; stream++) ::dup2(nothing.get(), stream);
    is_detached_ = true;
    (void)write_all(waiting_.get(), "!");
    waiting_.reset();
  }

  void on(const wire::Recorded& part) override { record(part); }
  void on(const wire::NextFile& /*request*/) override { check(files_ ? files_->next() : ok()); }
  void on(const wire::Progress& /*progress*/) override {}
  void on(const wire::AskToSymbolize& /*request*/) override {}

  const Payload& payload_;
  wire::Standalone& built_;
  const Settings& settings_;
  Fd waiting_;
  Fd log_;
  Addresses addresses_{payload_, *this};
  std::optional<OutputFiles> files_;
  std::optional<Transcript> transcript_;
  std::unique_ptr<Agent> agent_;
  std::string first_error_;
  bool has_failed_ = false;
  bool is_live_ = false;
  bool is_detached_ = false;
  bool is_file_broken_ = false;
  bool is_output_broken_ = false;
  bool is_output_closed_ = false;
};

}  // namespace

std::string error_text(const Error& error) {
  return "error: " + printable(error.message) + "\n" + notes(error.advice);
}

int run_session(Payload& payload, const Settings& settings, Fd waiting) {
  return Session(payload, settings, std::move(waiting)).execute();
}

}  // namespace boardtap::standalone
