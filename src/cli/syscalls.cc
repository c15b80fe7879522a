// `boardtap syscalls` traces system calls.
#include <fmt/core.h>

#include <memory>
#include <utility>

#include "cli/run_options.h"
#include "cli/script_options.h"
#include "cli/subcommands.h"
#include "report/live/call_follower.h"
#include "report/live/call_script.h"
#include "report/live/call_selection.h"

namespace boardtap::cli {
namespace {

session::ScriptReader reader_for(const report::CallFollower::Options& options) {
  const auto follower = std::make_shared<std::optional<report::CallFollower>>();
  return {.start = [=](const wire::Facts& facts) { follower->emplace(facts.cpu, options); },
          .read = [=](std::string_view bytes) { return follower->value().read(bytes); },
          .has_ended = [=] { return follower->value().has_ended(); },
          .finish = [=] { return follower->value().finish(); },
          .describe_loss = [=](uint64_t hits) { return follower->value().describe_loss(hits); },
          .needs_whole_output = options.json};
}

}  // namespace

int syscalls_main(Parser& parser) {
  ScriptOptions common(parser);
  RunOptions run(parser);
  report::CallFollower::Options shown;
  std::vector<std::string> selection;
  Text pid;
  Text output;
  parser.usage({"[OPTIONS] -c COMMAND", "[OPTIONS] -p PID", "[OPTIONS]"});
  parser.footer(
      "-c and -p include threads and children. With neither, the whole board is traced.\n\n"
      "Examples:\n"
      "  boardtap syscalls -t root@board -c 'ls /'\n"
      "  boardtap syscalls -t root@board -p 412 -e %file,%network -T 10 --summary");
  parser.group("The calls");
  parser.option("-p", "PID", pid, "Trace a running process, until it ends");
  parser.option("-e", "CALL,...", selection,
                "Only these calls: names, wildcards, %file, %memory,\n"
                "%network, %process, %signal. !CALL excludes one");
  parser.flag("--summary", shown.summary, "Show only counts, errors and times, at the end");
  parser.flag("--json", shown.json, "Print one JSON object per line");
  parser.option("-o", "FILE", output, "Write the calls to FILE");
  run.declare_for_run();
  common.declare();
  if (const std::vector<std::string> operands = parser.parse(); !operands.empty()) {
    parser.refuse(
        fmt::format("unexpected '{}': a command to trace goes after -c, in quotes", operands[0]));
  }

  session::Options options = common.read();
  run.read(options, pid);
  if (output != "-") options.output = output;
  if (!selection.empty()) shown.calls = report::select_calls(selection);
  shown.process = options.run.pid;
  const report::CallScript script{.calls = shown.calls,
                                  .follows_target = options.run.command || options.run.pid != 0,
                                  .sums = shown.summary,
                                  .ticks = shown.process != 0 || (!shown.summary && !shown.json)};
  options.request.script = {"", script.text(), lang::Origin::Shipped};
  options.request.defines = {"MAXSTRINGLEN=1024", "MAXACTION=10000"};
  // The process may be the ssh server that the link descends from.
  if (options.run.pid != 0) options.request.defines.emplace_back("TRACE_SELF");
  options.mode = reader_for(shown);
  return session::execute(std::move(options));
}

}  // namespace boardtap::cli
