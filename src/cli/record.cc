// `boardtap record` records kernel events.
#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "base/file.h"
#include "base/parse.h"
#include "cli/run_options.h"
#include "cli/sampling_options.h"
#include "cli/script_options.h"
#include "cli/subcommands.h"
#include "cli/version.h"
#include "lang/front_end.h"
#include "link/text.h"
#include "session/record/options.h"

namespace boardtap::cli {
namespace {

using Text = std::optional<std::string>;

constexpr uint32_t kMaxGraphDepth = 1000;
constexpr size_t kMaxCommandLineLength = 1 << 20;
constexpr std::string_view kNameCharacters =
    "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_";

std::string command_line() {
  const Result<std::string> words = read_file("/proc/self/cmdline", kMaxCommandLineLength);
  std::string line = "boardtap";
  if (!words) return line;
  for (size_t end = words->find('\0'); end != std::string::npos && end + 1 < words->size();) {
    const size_t start = end + 1;
    end = words->find('\0', start);
    const std::string word = words->substr(start, end - start);
    const bool is_plain = !word.empty() && word.find_first_not_of(std::string(kNameCharacters) +
                                                                  "-./:,@=") == std::string::npos;
    line += " " + (is_plain ? word : link::shell_word(word));
  }
  return line;
}

// To ftrace, other words with a colon are commands, and a number is a place in a list.
bool is_function_pattern(std::string pattern, bool may_name_module) {
  constexpr std::string_view kModule = ":mod:";
  if (const size_t at = pattern.find(kModule); may_name_module && at != std::string::npos) {
    pattern.erase(at, kModule.size());
  }
  return !pattern.empty() && (pattern.front() < '0' || pattern.front() > '9') &&
         pattern.find_first_not_of(std::string(kNameCharacters) + "*?.[]-") == std::string::npos;
}

class RecordCommand {
 public:
  explicit RecordCommand(Parser& parser)
      : parser_(parser), common_(parser), run_(parser), sampling_(parser) {}

  session::Options read() {
    declare();
    std::vector<std::string> operands = parser_.parse();
    session::Options options = common_.read();
    run_.read(options);
    auto& recording = options.mode.emplace<session::RecordOptions>();
    recording.plan = plan(options);
    recording.has_script = script_ || script_file_;
    if (script_ && script_file_) parser_.refuse("give only one of -E and --script");
    if (script_) options.request.script = inline_source(*script_);
    if (script_file_) options.request.script = lang::read_script(*script_file_);
    if (!recording.has_script && !operands.empty()) {
      parser_.refuse(
          fmt::format("'{}' is not an option: events go in -e, a command in -c and the "
                      "file in -o",
                      operands.front()));
    }
    options.request.arguments = std::move(operands);
    recording.events = events(recording.plan, recording.has_script);
    recording.lists_events = list_;
    if (samples_ || sampling_.any()) {
      if (flight_) parser_.refuse("--flight cannot keep samples on the board");
      sampling_.read(recording);
      recording.plan.sampling->follows_target = recording.plan.target_only;
    }
    describe_file(parser_, output_.value_or("trace.btr"), force_, recording);
    return options;
  }

 private:
  void declare() {
    parser_.usage({"[OPTIONS] [-o FILE]", "[OPTIONS] --script FILE [ARGUMENT...]"});
    parser_.footer(
        "Recording stops at Ctrl-C, after -T, when -c exits, or at a script's exit().\n"
        "The presets are " +
        session::preset_names() +
        ".\nThe default is the first two.\n\n"
        "Examples:\n"
        "  boardtap record -t root@board -e 'sched:*,irq:*' -T 10 -o stall.btr\n"
        "  boardtap record -t root@board -e syscalls -F --push ./app -c ./app\n"
        "  boardtap record -t root@board -e 'irq_handler_entry if irq == 27' --flight");
    parser_.group("What to record");
    parser_.option("-e,--events", "EVENTS", events_,
                   "Presets and SYSTEM:EVENT tracepoints, with wildcards\nand commas, optionally "
                   "followed by 'if FILTER'");
    parser_.option("-f,--filter", "FILTER", filter_,
                   "An ftrace filter for all events, as in 'id == 3'");
    parser_.option("--function", "PATTERNS", functions_, "Each call of these kernel functions");
    parser_.option("--graph", "PATTERNS", graphs_,
                   "A timed call graph below these kernel functions");
    parser_.option("--depth", "N", depth_, "How many levels of calls --graph follows");
    parser_.flag("--markers", markers_, "What programs write to trace_marker");
    parser_.flag("-F,--follow", follow_, "Only the -c command and its children; -x implies it");
    parser_.flag("--list", list_, "List the board's events, or those of -e");
    parser_.group("Samples, as 'boardtap profile' takes them");
    parser_.flag("--samples", samples_, "Take samples. The next six options imply this");
    sampling_.declare(false);
    parser_.group("The recording");
    parser_.option("-o", "FILE", output_, "Where it goes. Default: trace.btr");
    parser_.flag("--force", force_, "Overwrite that file");
    parser_.flag("--flight", flight_, "Flight recorder: keep only the newest events");
    parser_.option("--clock", "CLOCK", clock_, "mono, the default, or global");
    run_.declare_for_run();
    parser_.group("A script");
    parser_.option("--script", "FILE", script_file_, "Run this script, and record what it prints");
    parser_.option("-E", "SCRIPT", script_, "The same, with the script on the command line");
    run_.declare_for_script();
    common_.declare();
  }

  std::vector<std::string> patterns(const std::string& option,
                                    const std::vector<std::string>& lists) const {
    std::vector<std::string> all;
    for (const std::string& list : lists) {
      const std::vector<std::string> some = split(list, ',');
      const auto is_sound = [&](const std::string& pattern) {
        return is_function_pattern(pattern, option == "--function");
      };
      if (!std::ranges::all_of(some, is_sound)) {
        parser_.refuse(fmt::format(
            "{} takes names of functions, with wildcards and commas, not '{}'", option, list));
      }
      all.insert(all.end(), some.begin(), some.end());
    }
    return all;
  }

  wire::RecordingPlan plan(const session::Options& options) const {
    wire::RecordingPlan plan{.functions = patterns("--function", functions_),
                             .graphs = patterns("--graph", graphs_),
                             .markers = markers_,
                             .flight = flight_,
                             .target_only = follow_ || options.run.pid != 0,
                             .clock = clock_.value_or("mono"),
                             .buffer_size = options.buffer_size};
    if (depth_ && graphs_.empty()) parser_.refuse("--depth needs --graph");
    if (depth_) plan.graph_depth = run_.whole_number("--depth", *depth_, kMaxGraphDepth);
    if (plan.clock != "mono" && plan.clock != "global") {
      parser_.refuse(fmt::format("--clock takes mono or global, not '{}'", plan.clock));
    }
    return plan;
  }

  std::vector<session::EventPattern> events(const wire::RecordingPlan& plan,
                                            bool has_script) const {
    if (filter_ && filter_->find_first_not_of(" \t\n") == std::string::npos) {
      parser_.refuse("-f is empty");
    }
    if (filter_ && events_.empty()) parser_.refuse("-f needs the events that it filters, in -e");
    const bool names_nothing =
        events_.empty() && plan.functions.empty() && !plan.needs_top_level() && !has_script;
    if (names_nothing && !list_) return {{"scheduling"}, {"interrupts"}};
    return session::parse_event_lists(events_, filter_.value_or(""));
  }

  Parser& parser_;
  ScriptOptions common_;
  RunOptions run_;
  SamplingOptions sampling_;
  std::vector<std::string> events_;
  std::vector<std::string> functions_;
  std::vector<std::string> graphs_;
  Text filter_;
  Text depth_;
  Text output_;
  Text clock_;
  Text script_;
  Text script_file_;
  bool markers_ = false;
  bool samples_ = false;
  bool follow_ = false;
  bool list_ = false;
  bool force_ = false;
  bool flight_ = false;
};

}  // namespace

session::Options read_record_options(Parser& parser) { return RecordCommand(parser).read(); }

int record_main(Parser& parser) {
  session::Options options = read_record_options(parser);
  // A standalone file is told its target later.
  const auto& recording = std::get<session::RecordOptions>(options.mode);
  if (recording.plan.target_only && !options.run.command && options.run.pid == 0) {
    parser.refuse("-F needs -c or -x");
  }
  return session::execute(std::move(options));
}

void describe_file(const Parser& parser, const std::string& path, bool may_overwrite,
                   session::RecordOptions& options) {
  if (path.empty() || path == "-") parser.refuse("-o takes the name of a file");
  options.path = path;
  options.may_overwrite = may_overwrite;
  options.writer = version();
  options.command_line = command_line();
}

}  // namespace boardtap::cli
