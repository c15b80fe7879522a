// `boardtap run` runs a script.
#include <utility>

#include "base/failure.h"
#include "cli/run_options.h"
#include "cli/script_options.h"
#include "cli/subcommands.h"

namespace boardtap::cli {

int run_main(Parser& parser) {
  ScriptOptions common(parser);
  RunOptions run(parser);
  Text script;
  Text list;
  Text list_variables;
  Text pass;
  Text output;
  bool guru = false;
  parser.usage({"[OPTIONS] FILE|TOOL [ARGUMENT...]", "[OPTIONS] - [ARGUMENT...]",
                "[OPTIONS] -e SCRIPT [ARGUMENT...]"});
  parser.footer(
      "A run stops at exit() or Ctrl-C, after -T, or when the -c command exits.\n"
      "Put -- before a script argument that looks like an option.\n\n"
      "Examples:\n"
      "  boardtap run -t qemu:armv7 -e 'probe vfs.read { println(execname()) }' -T 5\n"
      "  boardtap run -t root@board --push ./app trace.stp -c './app 7'");
  parser.group("The script");
  parser.option("-e", "SCRIPT", script, "Run SCRIPT instead of a file");
  run.declare_for_script();
  parser.flag("-g", guru, "Guru mode (not supported)");
  run.declare_for_run();
  parser.option("-o", "FILE", output, "Write the script's output to FILE");
  parser.group("Without running");
  parser.option("-p", "PASS", pass, "Stop after pass 1 (parse), 2 (analyse) or 4 (compile)");
  parser.option("-l", "PROBE_POINT", list, "List the matching probe points");
  parser.option("-L", "PROBE_POINT", list_variables,
                "List the matching probe points and their variables");
  common.declare();
  const std::vector<std::string> operands = parser.parse();
  if (guru) {
    throw Failure("guru mode (-g) is not supported",
                  {"boardtap loads no kernel module, so it cannot run embedded C or write to "
                   "the kernel; a script that does neither runs without -g"});
  }

  session::Options options = common.read();
  if (int{script.has_value()} + int{list.has_value()} + int{list_variables.has_value()} > 1) {
    parser.refuse("give only one of -e, -l and -L");
  }
  using enum session::Goal;
  if (list || list_variables) {
    options.goal = list ? List : ListVariables;
    script = list ? list : list_variables;
  } else if (pass) {
    constexpr session::Goal kPasses[] = {Parse, Analyze, Compile, Compile, Run};
    options.goal = kPasses[whole_number(parser, "-p", *pass, std::size(kPasses)) - 1];
  }
  run.read(options);
  if (output != "-") options.output = output;
  if (!script && operands.empty()) {
    parser.refuse("no script: name a file, or give -e SCRIPT, or - for standard input");
  }
  read_script(script, operands, options.request);
  return session::execute(std::move(options));
}

}  // namespace boardtap::cli
