#include "session/run/session.h"

#include <fmt/core.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <filesystem>
#include <map>
#include <set>
#include <utility>

#include "base/clock.h"
#include "compile/defines.h"
#include "session/board/resources.h"
#include "session/build/standalone.h"
#include "session/record/record.h"
#include "session/terminal/sink.h"
#include "wire/runtime/command_line.h"
#include "wire/runtime/keyboard.h"

namespace boardtap::session {
namespace {

namespace fs = std::filesystem;

void check_pushed(const std::vector<std::string>& paths) {
  std::set<fs::path> names;
  for (const std::string& path : paths) {
    const std::string what = fmt::format("cannot push '{}'", path);
    if (::access(path.c_str(), R_OK) != 0) throw Failure(system_error(what));
    if (!fs::is_regular_file(path)) throw Failure(what + ": it is not a regular file");
    if (!names.insert(fs::path(path).filename()).second) {
      throw Failure(what + ": another pushed file has the same name",
                    {"pushed files all go into one directory"});
    }
  }
}

void check_defines(const compile::Request& request) {
  lang::Warnings repeated_later;
  compile::read_defines(request.defines, arch::Cpu::Other, repeated_later);
}

// Finds the syntax errors that come before the first conditional on the board.
void check_syntax(const compile::Request& request) {
  struct NeedsBoard {};
  try {
    compile::print_parsed(request, []() -> compile::Board { throw NeedsBoard{}; });
  } catch (const NeedsBoard&) {
    return;
  }
}

constexpr size_t kMaxListed = 4;

std::string describe(const compile::Placement& placement, const compile::Places& places) {
  if (placement.engine == compile::Engine::Agent) return "agent";
  if (placement.engine == compile::Engine::Kernel) return "kernel, wholly as BPF";
  if (placement.engine == compile::Engine::Capture) return "capture: " + placement.reason;
  const std::string position = places.position(placement.place);
  return "split: " + placement.reason + (position.empty() ? "" : " (" + position + ")");
}

// For --explain: a line for each site, or one for many sites of a probe that are placed alike.
std::vector<std::string> explain(const compile::Compiled& compiled) {
  using Kind = std::pair<wire::Place, std::string>;
  std::vector<Kind> kinds;
  std::map<Kind, size_t> sites;
  for (const compile::Placement& placement : compiled.placements) {
    sites[kinds.emplace_back(placement.probe, describe(placement, compiled.places))]++;
  }
  std::vector<std::string> lines;
  for (size_t i = 0; i < kinds.size(); i++) {
    const std::string& point = compiled.plan.handlers[i].site.point;
    const auto& [probe, description] = kinds[i];
    if (probe == wire::kNoPlace) continue;  // The compiler has added it.
    size_t& alike = sites[kinds[i]];
    if (alike > kMaxListed) {
      lines.push_back(fmt::format("{} and {} more sites of the probe at {}: {}", point, alike - 1,
                                  compiled.places.position(probe), description));
      alike = 0;
    } else if (alike > 0) {
      lines.push_back(fmt::format("{}: {}", point, description));
    }
  }
  return lines;
}

class Session {
 public:
  explicit Session(Options options) : options_(std::move(options)), console_(options_.verbosity) {
    options_.board.pushed = options_.pushed;
    options_.board.command = options_.run.command.value_or("");
    options_.board.pid = options_.run.pid;
  }

  int execute() {
    try {
      return pursue_goal();
    } catch (const Interrupted&) {
      if (started_) console_.error(Failure("gave up waiting for the run to end", {kAfterGivingUp}));
      if (recording_)
        recording_->finish("boardtap was interrupted again before the last events came");
      return client::kInterruptedStatus;
    } catch (const Failure& failure) {
      // A link reports an interrupted wait as a failure.
      if (!started_ && client::interrupts() > 0) return client::kInterruptedStatus;
      show_warnings();
      console_.error(failure);
      if (recording_) recording_->finish(failure.what());
      return 1;
    }
  }

 private:
  static constexpr const char* kAfterGivingUp =
      "output may be missing; the agent removes its probes when it sees the link close";

  bool listing() const {
    return options_.goal == Goal::List || options_.goal == Goal::ListVariables;
  }

  bool builds() const { return std::holds_alternative<StandaloneOptions>(options_.mode); }

  // Of the recording that this run makes, or that the standalone file will.
  const RecordOptions* record_options() const {
    const auto* build = std::get_if<StandaloneOptions>(&options_.mode);
    return build != nullptr && build->recording ? &*build->recording
                                                : std::get_if<RecordOptions>(&options_.mode);
  }

  int record_with_no_script(const RecordOptions& record) {
    check_run();
    catch_interrupts();
    Board board(options_.board, !builds(), console_);
    if (builds()) standalone_.emplace(options_, board, console_);
    if (record.lists_events) return print(list_events(record, board));
    return run(board, {});
  }

  int pursue_goal() {
    const RecordOptions* record = record_options();
    if (record != nullptr && (record->lists_events || !record->has_script)) {
      return record_with_no_script(*record);
    }
    compile::Request& request = options_.request;
    request.library = compile::read_libraries(options_.included, find_resources().library);
    check_defines(request);
    if (options_.goal == Goal::Run) check_run();
    if (!listing() && options_.goal != Goal::Parse) check_syntax(request);
    catch_interrupts();

    const bool must_connect = options_.goal == Goal::Compile || options_.goal == Goal::Run;
    Board board(options_.board, must_connect && !builds(), console_);
    if (builds()) standalone_.emplace(options_, board, console_);
    if (options_.goal == Goal::Parse) {
      return print(compile::print_parsed(request, [&] { return board.for_compiler(); }));
    }
    const compile::Board facts = standalone_ ? standalone_->for_compiler() : board.for_compiler();
    if (options_.goal == Goal::Analyze) {
      return print(compile::print_analyzed(request, facts, board.kernel(), warnings_));
    }
    if (listing()) {
      const bool variables = options_.goal == Goal::ListVariables;
      return print(compile::list(request, variables, facts, board.kernel(), warnings_));
    }

    const int64_t start = monotonic_ns();
    compile::Compiled compiled = compile::compile(request, facts, board.kernel(), warnings_);
    compiled.plan.limits.buffer_size = options_.buffer_size;
    show_warnings();
    console_.stage("compiled", start);
    if (options_.explain || console_.verbose()) {
      for (const std::string& line : explain(compiled)) console_.say(line);
    }
    if (client::interrupts() > 0) throw Interrupted{};
    if (console_.failed()) return 1;
    return options_.goal == Goal::Run ? run(board, compiled) : 0;
  }

  void check_run() {
    check_pushed(options_.pushed);
    if (options_.run.command) value_or_throw(wire::parse_command_line(*options_.run.command));
    if (builds()) return;
    const RecordOptions* record = record_options();
    if (record != nullptr && !record->lists_events) recording_.emplace(*record, console_);
    if (!options_.output) return;
    const std::string path = choose_output_file(*options_.output);
    std::error_code missing;
    if (fs::equivalent(path, options_.request.script.name, missing)) {
      throw Failure(fmt::format("-o would overwrite the script '{}'", path));
    }
    options_.output = path;
  }

  int run(Board& board, const compile::Compiled& compiled) {
    if (standalone_) return print(standalone_->write(compiled) + "\n");
    if (recording_) options_.run.recording = recording_->plan(board, !compiled.plan.stubs.empty());
    for (const std::string& path : options_.pushed) {
      const int64_t start = monotonic_ns();
      board.agent().push(path);
      console_.stage("pushed " + path, start);
    }
    std::optional<Sink> file;
    if (options_.output) file = Sink::create(*options_.output);
    const wire::Keyboard keyboard(compiled.plan);
    // Such output repeats itself, and to compress it costs the board less than ssh's cipher would.
    if (std::holds_alternative<ScriptReader>(options_.mode)) board.agent().start_compressing();
    board.agent().start(compiled.plan, options_.run);
    started_ = true;
    return stream_run(board, compiled.places, file ? &*file : nullptr,
                      recording_ ? &*recording_ : nullptr,
                      std::get_if<ScriptReader>(&options_.mode), console_);
  }

  int print(const std::string& text) {
    show_warnings();
    Sink output(STDOUT_FILENO, "standard output");
    const int error = output.write(text, [] { throw Interrupted{}; });
    if (error == EPIPE) return client::kClosedOutputStatus;
    if (error != 0)
      throw Failure(fmt::format("cannot write {}: {}", output.name(), std::strerror(error)));
    return console_.failed() ? 1 : 0;
  }

  void show_warnings() {
    for (lang::Diagnostic& warning : std::exchange(warnings_, {})) {
      console_.warning(std::move(warning));
    }
  }

  Options options_;
  Console console_;
  lang::Warnings warnings_;
  std::optional<Recording> recording_;
  std::optional<Standalone> standalone_;
  bool started_ = false;
};

}  // namespace

int execute(Options options) { return Session(std::move(options)).execute(); }

}  // namespace boardtap::session
