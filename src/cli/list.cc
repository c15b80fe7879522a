// `boardtap list` lists probe points.
#include <utility>

#include "cli/script_options.h"
#include "cli/subcommands.h"

namespace boardtap::cli {

int list_main(Parser& parser) {
  parser.usage({"[OPTIONS] [-l | -L] PROBE_POINT [ARGUMENT...]"});
  parser.footer("Example:\n  boardtap list -t root@board -L 'kernel.function(\"vfs_*\")'");
  bool names = false;
  bool variables = false;
  parser.flag("-l", names, "List the matching probe points (the default)");
  parser.flag("-L", variables, "List their variables too");
  ScriptOptions common(parser);
  common.declare();
  std::vector<std::string> pushed;
  parser.group("Programs");
  parser.option("--push", "FILE", pushed, "Make process(\"./NAME\") refer to FILE, as in a run");

  const std::vector<std::string> operands = parser.parse();
  if (operands.empty())
    parser.refuse("no probe point to list, such as 'kernel.function(\"vfs_*\")'");
  if (names && variables) parser.refuse("-l and -L cannot be used together");
  session::Options options = common.read();
  options.pushed = pushed;
  options.goal = variables ? session::Goal::ListVariables : session::Goal::List;
  read_script(operands.front(), {operands.begin() + 1, operands.end()}, options.request);
  return session::execute(std::move(options));
}

}  // namespace boardtap::cli
