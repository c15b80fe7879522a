// `boardtap clean` removes what runs have left on a board.
#include "cli/script_options.h"
#include "cli/subcommands.h"
#include "session/board/board.h"
#include "session/run/stream.h"

namespace boardtap::cli {

int clean_main(Parser& parser) {
  parser.usage({"-t TARGET"});
  parser.footer(
      "Removes boardtap's directories and agents, and any probes and trace buffers\n"
      "left by agents that were killed. Anything that a run is using is kept.");
  session::BoardOptions options;
  session::Verbosity verbosity;
  parser.option("-t,--target", "TARGET", options.target, "The board. Default: $BOARDTAP_TARGET");
  parser.count("-v,--verbose", verbosity.level, "Show each stage and its time");
  if (!parser.parse().empty()) parser.refuse("the board is named with -t, and nothing follows");
  if (!options.target) options.target = default_target();
  if (options.target.value_or("").empty()) parser.refuse("name the board with -t");

  session::catch_interrupts();
  session::Console console(verbosity);
  session::Board board(options, true, console);
  board.agent().clean();
  return session::stream_run(board, {}, nullptr, nullptr, nullptr, console);
}

}  // namespace boardtap::cli
