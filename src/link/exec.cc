// The target "exec:COMMAND": any command that gives a shell on its standard streams.
#include "base/failure.h"
#include "link/deploy.h"
#include "link/text.h"
#include "link/ways.h"

namespace boardtap::link {

std::unique_ptr<Link> connect_exec(const std::string& command, const Options& options) {
  if (command.find_first_not_of(" \t\n") == std::string::npos) {
    refuse_target("exec:" + command, "it names no command");
  }
  const std::chrono::seconds timeout = connect_timeout();
  const std::string board = "'" + printable(command) + "'";
  auto carrier =
      std::make_unique<Carrier>("the command", Command{.words = {"/bin/sh", "-c", command}},
                                Traits{.can_lose_host = true, .can_lose_board = true});
  if (deploy(*carrier, board, timeout, options)) return carrier;
  std::vector<std::string> notes = carrier->last_word_lines();
  notes.emplace_back(
      "the command must start a shell that reads its standard input, "
      "as 'adb shell -T' and 'docker exec -i NAME sh' do");
  throw Failure(board + " ended without giving a shell", notes);
}

}  // namespace boardtap::link
