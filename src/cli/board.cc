// `boardtap board` starts, stops and lists the emulated boards.
#include <fmt/format.h>

#include <string>
#include <vector>

#include "cli/subcommands.h"
#include "link/emulated/boards.h"
#include "link/text.h"
#include "session/board/agent.h"
#include "session/board/resources.h"

namespace boardtap::cli {
namespace {

using Words = std::vector<std::string>;

void say(const std::string& line) { fmt::print(stderr, "{}\n", line); }

// One word is a command line for the board's shell. Several are a command and its arguments.
std::string shell_command(Words words) {
  if (words.size() == 1) return words.front();
  for (std::string& word : words) word = link::shell_word(word);
  return fmt::format("{}", fmt::join(words, " "));
}

void list(const std::string& board, const link::Options& options) {
  for (const auto& [name, made, running] : link::list_boards(board, options)) {
    if (!running) {
      fmt::print("{:11} {}\n", name, made ? "stopped" : "not made yet");
    } else if (!running->console.empty()) {
      fmt::print("{:11} running, console at {}\n", name, running->console);
    } else {
      fmt::print("{:11} running as {}, ssh at 127.0.0.1:{}\n", name, running->spec, running->port);
    }
  }
}

}  // namespace

int board_main(Parser& parser) {
  parser.usage({"start NAME[,cpus=N][,icount][,parallel][,kernel=FILE]", "stop NAME",
                "shell NAME [COMMAND...]", "list [NAME]"});
  parser.footer(
      "Once a board is started, every command with -t qemu:NAME uses it.\n"
      "BOARDTAP_STATE=FOLDER selects a separate set of running boards.");
  parser.literal_after(2);
  const Words words = parser.parse();
  if (words.empty()) parser.refuse("say what to do: start, stop, shell or list");
  const std::string& verb = words[0];
  if (verb != "start" && verb != "stop" && verb != "shell" && verb != "list") {
    parser.refuse(fmt::format("'{}' is not start, stop, shell or list", printable(verb)));
  }
  if (words.size() < 2 && verb != "list") {
    parser.refuse("name a board; 'boardtap board list' shows them");
  }
  if (words.size() > 2 && verb != "shell") {
    parser.refuse(fmt::format("unexpected '{}' after the board", printable(words[2])));
  }

  const std::string board = words.size() > 1 ? words[1] : "";
  const session::Resources resources = session::find_resources();
  link::Options options{.agents = resources.agents, .boards = resources.boards, .progress = say};
  if (verb == "shell") {
    return link::run_board_shell(board, shell_command({words.begin() + 2, words.end()}), options);
  }
  if (verb == "start") {
    // An emulator that is still booting would otherwise outlive us, unknown to 'board stop'.
    session::catch_interrupts();
    options.interrupted = [] { return client::interrupts() > 0; };
    say(board + (link::start_board(board, options) ? ": running" : ": running already"));
  } else if (verb == "stop") {
    say(board + (link::stop_board(board, options) ? ": stopped" : ": not running"));
  } else {
    list(board, options);
  }
  return 0;
}

}  // namespace boardtap::cli
