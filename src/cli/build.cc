// `boardtap build` makes one file that runs on a board with no host.
#include <filesystem>
#include <utility>

#include "cli/run_options.h"
#include "cli/script_options.h"
#include "cli/subcommands.h"
#include "cli/version.h"
#include "session/record/options.h"

namespace boardtap::cli {
namespace {

constexpr uint32_t kDefaultMegabytes = 16;
constexpr uint32_t kMaxMegabytes = 1 << 20;

session::Options read_script_options(Parser& parser) {
  ScriptOptions common(parser);
  RunOptions run(parser);
  Text script;
  Text output;
  parser.group("The script");
  parser.option("-e", "SCRIPT", script, "Build SCRIPT instead of a file");
  run.declare_for_script();
  run.declare_for_run();
  common.declare();
  parser.group("");
  parser.option("-o", "FILE", output, "");
  const std::vector<std::string> operands = parser.parse();
  if (output) parser.refuse("-m names the file to build; -o is an option of that file");

  session::Options options = common.read();
  run.read(options);
  if (!script && operands.empty()) {
    parser.refuse("nothing to build: name a script, give -e SCRIPT, or say record or profile");
  }
  read_script(script, operands, options.request);
  return options;
}

struct Kind {
  const char* word;
  const char* usual_name;
  session::Options (*read)(Parser& parser);
};

constexpr Kind kRecorders[] = {{"record", "recorder", read_record_options},
                               {"profile", "profiler", read_profile_options}};
constexpr Kind kScript{"", "tracer", read_script_options};

const Kind& take_kind(Parser& parser) {
  for (const Kind& kind : kRecorders) {
    if (parser.take_word(kind.word)) return kind;
  }
  return kScript;
}

}  // namespace

int build_main(Parser& parser) {
  parser.usage({"[OPTIONS] FILE|TOOL [ARGUMENT...]", "[OPTIONS] -e SCRIPT [ARGUMENT...]",
                "record [OPTIONS]", "profile [OPTIONS]"});
  parser.footer(
      "Give the kernel (-r) or a board that runs it (-t). -c, -T, -s and -G become\n"
      "the file's defaults. 'boardtap build record --help' lists a recorder's options.\n\n"
      "Examples:\n"
      "  boardtap build -a arm -r ~/kernel -m vfs_read trace.stp\n"
      "  boardtap build record -r ~/kernel -m stalls -e scheduling -S 4");
  parser.keep_help();
  const Kind& kind = take_kind(parser);
  Text name;
  Text cpus;
  Text megabytes;
  std::vector<std::string> described;
  parser.group("The file");
  parser.option("-m", "NAME", name, "The file to write. Default: the script's name");
  parser.option("--cpus", "N", cpus, "The most CPUs that the board can have. Default: 8");
  parser.option("-d", "PATH", described, "Also embed this program's symbols and unwind tables");
  if (&kind != &kScript) {
    parser.option("-S", "MB", megabytes, "The maximum size of a recording. Default: 16");
  }
  session::Options options = kind.read(parser);

  if (name == "") parser.refuse("-m is empty");
  const auto* recording = std::get_if<session::RecordOptions>(&options.mode);
  if (recording != nullptr && recording->lists_events) parser.refuse("--list builds nothing");
  if (options.run.pid != 0)
    parser.refuse("-x is an option of the standalone file: give it on the board");
  session::BoardOptions& board = options.board;
  if (board.is_target_implied && (!board.kernel.empty() || !board.architecture.empty())) {
    board.target.reset();
  }
  const std::filesystem::path script = options.request.script.name;
  const bool has_own_name = &kind == &kScript && script.extension() == ".stp";
  const uint64_t limit =
      megabytes ? whole_number(parser, "-S", *megabytes, kMaxMegabytes) : kDefaultMegabytes;
  options.mode = session::StandaloneOptions{
      .path = name.value_or(has_own_name ? script.stem().string() : kind.usual_name),
      .version = version(),
      .described = described,
      .cpus = cpus ? whole_number(parser, "--cpus", *cpus, wire::kMaxCpus) : 0,
      .size_limit = limit << 20,
      .recording = recording != nullptr ? std::optional(*recording) : std::nullopt};
  options.request.is_standalone = true;
  return session::execute(std::move(options));
}

}  // namespace boardtap::cli
