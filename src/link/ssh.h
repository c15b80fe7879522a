// Reaching a board through the system's ssh.
#pragma once

#include <chrono>
#include <memory>
#include <string>
#include <vector>

#include "link/link.h"
#include "link/process.h"

namespace boardtap::link {

struct SshLogin {
  std::string destination;         // [USER@]HOST
  std::vector<std::string> flags;  // For ssh.
  std::string folder;              // Where ssh runs, if not here.
  // The login shell need not be a POSIX one, so it is asked only to start sh.
  std::string start_shell = "exec sh";
};

// Both throw Failure.
SshLogin parse_ssh_destination(const std::string& destination);
SshLogin parse_ssh_url(const std::string& address);  // What follows "ssh://".

// An empty `remote` command gives a login shell.
Command ssh_command(const SshLogin& login, const std::string& remote);

// `board` is the target's name in messages.
std::unique_ptr<Link> start_agent_by_ssh(SshLogin login, const std::string& board,
                                         std::chrono::seconds timeout, const Options& options);

}  // namespace boardtap::link
