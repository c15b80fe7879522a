#include "link/link.h"

#include <fmt/core.h>

#include <string_view>

#include "base/failure.h"
#include "base/unicode.h"
#include "link/deploy.h"
#include "link/emulated/boards.h"
#include "link/serial.h"
#include "link/ssh.h"

namespace boardtap::link {
namespace {

// The agent as a child of this process.
std::unique_ptr<Link> connect_local(const Options& options) {
  const std::filesystem::path agent = options.agents / "agent-host";
  if (!exists(agent)) throw not_built(agent);
  return std::make_unique<Transport>("the agent", Command{.words = {agent, "--local"}});
}

// Any command that gives a shell on its standard streams.
std::unique_ptr<Link> connect_exec(const std::string& command, const Options& options) {
  if (command.find_first_not_of(" \t\n") == std::string::npos) {
    refuse_target("exec:" + command, "it names no command");
  }
  const std::chrono::seconds timeout = connect_timeout();
  const std::string board = "'" + printable(command) + "'";
  auto transport =
      std::make_unique<Transport>("the command", Command{.words = {"/bin/sh", "-c", command}},
                                  Traits{.can_lose_host = true, .can_lose_board = true});
  if (deploy(*transport, board, timeout, options)) return transport;
  std::vector<std::string> notes = transport->last_word_lines();
  notes.emplace_back(
      "the command must start a shell that reads its standard input, "
      "as 'adb shell -T' and 'docker exec -i NAME sh' do");
  throw Failure(board + " ended without giving a shell", notes);
}

}  // namespace

void refuse_target(const std::string& target, const std::string& reason) {
  throw Failure(fmt::format("bad target '{}': {}", printable(target), reason),
                {"a target is [USER@]HOST, ssh://[USER@]HOST[:PORT], serial:[USER@]DEVICE[,BAUD], "
                 "exec:COMMAND, "
                 "qemu:BOARD[,cpus=N][,icount][,parallel][,kernel=FILE] or local"});
}

std::unique_ptr<Link> connect(const std::string& target, const Options& options) {
  if (target == "local") return connect_local(options);
  const auto after = [&](std::string_view prefix) {
    return target.starts_with(prefix) ? std::optional(target.substr(prefix.size())) : std::nullopt;
  };
  if (const auto board = after("qemu:")) return connect_qemu(*board, options);
  if (const auto command = after("exec:")) return connect_exec(*command, options);
  if (const auto address = after("serial:")) {
    return start_agent_by_serial(parse_serial_address(*address), printable(target),
                                 connect_timeout(), options);
  }
  const auto url = after("ssh://");
  return start_agent_by_ssh(url ? parse_ssh_url(*url) : parse_ssh_destination(target), target,
                            connect_timeout(), options);
}

}  // namespace boardtap::link
