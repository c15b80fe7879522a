// `boardtap record` records kernel events.
#include <fmt/core.h>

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

constexpr uint32_t kMaxGraphDepth = 1000;
constexpr size_t kMaxCommandLineLength = 1 << 20;
constexpr std::string_view kNameCharacters =
    "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_";

std::string command_line() {
  const Result<std::string> words = read_file("/proc/self/cmdline", kMaxCommandLineLength);
  std::string line = "boardtap";
  if (!words) return line;
  std::string_view rest = *words;
  for (take_until(rest, '\0'); !rest.empty();) {
    const std::string word(take_until(rest, '\0'));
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

std::vector<std::string> function_patterns(const Parser& parser, const std::string& option,
                                           const std::vector<std::string>& lists) {
  std::vector<std::string> all;
  for (const std::string& list : lists) {
    for (const std::string& pattern : split(list, ',')) {
      if (!is_function_pattern(pattern, option == "--function")) {
        parser.refuse(fmt::format(
            "{} takes names of functions, with wildcards and commas, not '{}'", option, list));
      }
      all.push_back(pattern);
    }
  }
  return all;
}

}  // namespace

session::Options read_record_options(Parser& parser) {
  ScriptOptions common(parser);
  RunOptions run(parser);
  SamplingOptions sampling(parser);
  session::RecordOptions recording;
  wire::RecordingPlan& plan = recording.plan;
  std::vector<std::string> events;
  std::vector<std::string> functions;
  std::vector<std::string> graphs;
  Text filter;
  Text depth;
  Text output;
  Text clock;
  Text script;
  Text script_file;
  bool samples = false;
  parser.usage({"[OPTIONS] [-o FILE]", "[OPTIONS] --script FILE [ARGUMENT...]"});
  parser.footer(
      "Recording stops at Ctrl-C, after -T, when -c exits, or at a script's exit().\n"
      "The presets are " +
      session::preset_names() +
      ".\nThe default is the first two.\n\n"
      "Examples:\n"
      "  boardtap record -t root@board -e 'sched:*,irq:*' -T 10 -o stall.btr\n"
      "  boardtap record -t root@board -e syscalls -F --push ./app -c ./app\n"
      "  boardtap record -t root@board -e 'irq_handler_entry if irq == 27' --flight");
  parser.group("What to record");
  parser.option("-e,--events", "EVENTS", events,
                "Presets and SYSTEM:EVENT tracepoints, with wildcards\nand commas, optionally "
                "followed by 'if FILTER'");
  parser.option("-f,--filter", "FILTER", filter,
                "An ftrace filter for all events, as in 'id == 3'");
  parser.option("--function", "PATTERNS", functions, "Each call of these kernel functions");
  parser.option("--graph", "PATTERNS", graphs, "A timed call graph below these kernel functions");
  parser.option("--depth", "N", depth, "How many levels of calls --graph follows");
  parser.flag("--markers", plan.markers, "What programs write to trace_marker");
  parser.flag("-F,--follow", plan.target_only,
              "Only the -c command and its children; -x implies it");
  parser.flag("--list", recording.lists_events, "List the board's events, or those of -e");
  parser.group("Samples, as 'boardtap profile' takes them");
  parser.flag("--samples", samples, "Take samples. The next six options imply this");
  sampling.declare(false);
  parser.group("The recording");
  parser.option("-o", "FILE", output, "Where it goes. Default: trace.btr");
  parser.flag("--force", recording.may_overwrite, "Overwrite that file");
  parser.flag("--flight", plan.flight, "Flight recorder: keep only the newest events");
  parser.option("--clock", "CLOCK", clock, "mono, the default, or global");
  run.declare_for_run();
  parser.group("A script");
  parser.option("--script", "FILE", script_file, "Run this script, and record what it prints");
  parser.option("-E", "SCRIPT", script, "The same, with the script on the command line");
  run.declare_for_script();
  common.declare();
  std::vector<std::string> operands = parser.parse();

  session::Options options = common.read();
  run.read(options);
  plan.functions = function_patterns(parser, "--function", functions);
  plan.graphs = function_patterns(parser, "--graph", graphs);
  plan.target_only |= options.run.pid != 0;
  plan.buffer_size = options.buffer_size;
  if (depth && graphs.empty()) parser.refuse("--depth needs --graph");
  if (depth) plan.graph_depth = whole_number(parser, "--depth", *depth, kMaxGraphDepth);
  plan.clock = clock.value_or("mono");
  if (plan.clock != "mono" && plan.clock != "global") {
    parser.refuse(fmt::format("--clock takes mono or global, not '{}'", plan.clock));
  }

  recording.has_script = script || script_file;
  if (script && script_file) parser.refuse("give only one of -E and --script");
  if (script) options.request.script = inline_source(*script);
  if (script_file) options.request.script = lang::read_script(*script_file);
  if (!recording.has_script && !operands.empty()) {
    parser.refuse(
        fmt::format("'{}' is not an option: events go in -e, a command in -c and the file in -o",
                    operands.front()));
  }
  options.request.arguments = std::move(operands);

  if (filter && filter->find_first_not_of(" \t\n") == std::string::npos) {
    parser.refuse("-f is empty");
  }
  if (filter && events.empty()) parser.refuse("-f needs the events that it filters, in -e");
  recording.events = session::parse_event_lists(events, filter.value_or(""));
  const bool names_nothing =
      events.empty() && functions.empty() && !plan.needs_top_level() && !recording.has_script;
  if (names_nothing && !recording.lists_events) recording.events = {{"scheduling"}, {"interrupts"}};

  if (samples || sampling.any()) {
    if (plan.flight) parser.refuse("--flight cannot keep samples on the board");
    sampling.read(recording);
    plan.sampling->follows_target = plan.target_only;
  }
  describe_file(parser, output.value_or("trace.btr"), recording);
  options.mode = std::move(recording);
  return options;
}

int record_main(Parser& parser) {
  session::Options options = read_record_options(parser);
  // A standalone file is told its target later.
  const auto& recording = std::get<session::RecordOptions>(options.mode);
  if (recording.plan.target_only && !options.run.command && options.run.pid == 0) {
    parser.refuse("-F needs -c or -x");
  }
  return session::execute(std::move(options));
}

void describe_file(const Parser& parser, const std::string& path, session::RecordOptions& options) {
  if (path.empty() || path == "-") parser.refuse("-o takes the name of a file");
  options.path = path;
  options.writer = version();
  options.command_line = command_line();
}

}  // namespace boardtap::cli
