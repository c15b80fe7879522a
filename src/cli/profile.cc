// `boardtap profile` samples a program or the whole board.
#include <fmt/core.h>

#include <utility>

#include "cli/run_options.h"
#include "cli/sampling_options.h"
#include "cli/script_options.h"
#include "cli/subcommands.h"

namespace boardtap::cli {

session::Options read_profile_options(Parser& parser) {
  ScriptOptions common(parser);
  RunOptions run(parser);
  SamplingOptions sampling(parser);
  Text pid;
  Text output;
  bool all = false;
  bool list = false;
  session::RecordOptions recording;
  parser.usage({"[OPTIONS] -c COMMAND", "[OPTIONS] -p PID", "[OPTIONS]"});
  parser.footer(
      "-c and -p include threads and children. With neither, the whole board is sampled.\n"
      "Profiling stops at Ctrl-C, after -T, or when that command or process exits.\n\n"
      "Examples:\n"
      "  boardtap profile -t root@board -g --push ./app -c ./app -o app.btr\n"
      "  boardtap profile -t root@board -p 412 --off-cpu -T 10\n"
      "  boardtap profile -t root@board -e cache-misses -F 200");
  parser.group("What to sample");
  parser.option("-p", "PID", pid, "Sample a running process. The same as -x");
  parser.flag("--all", all, "Sample the whole board while -c or -p runs");
  sampling.declare(true);
  parser.flag("--list", list, "List the board's events for -e");
  parser.group("The recording");
  parser.option("-o", "FILE", output, "Where it goes. Default: profile.btr");
  parser.flag("--force", recording.may_overwrite, "Overwrite that file");
  run.declare_for_run();
  common.declare();
  if (const std::vector<std::string> operands = parser.parse(); !operands.empty()) {
    parser.refuse(
        fmt::format("unexpected '{}': a command to sample goes after -c, in quotes", operands[0]));
  }
  if (list) {
    list_sampling_events(common.read().board);
    throw Answered{};
  }

  session::Options options = common.read();
  run.read(options, pid);
  sampling.read(recording);
  recording.plan.sampling->follows_target = !all;
  recording.plan.sampling->is_alone = true;
  recording.plan.buffer_size = options.buffer_size;
  describe_file(parser, output.value_or("profile.btr"), recording);
  options.mode = std::move(recording);
  return options;
}

int profile_main(Parser& parser) { return session::execute(read_profile_options(parser)); }

}  // namespace boardtap::cli
