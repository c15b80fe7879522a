// The agent of a standalone file: a child process, which takes this one for its host.
#pragma once

#include <sys/types.h>

#include <memory>

#include "base/file.h"
#include "base/result.h"
#include "client/connection.h"

namespace boardtap::standalone {

class Agent final : public client::Connection {
 public:
  // Unless `prints`, no ancestor of this process carries the script's output. From then on,
  // Ctrl-C, SIGTERM or SIGHUP stops the run, and a second one ends this process.
  static Result<std::unique_ptr<Agent>> spawn(bool prints);
  // Waits for it to leave the board as it was, unless it has stopped answering.
  ~Agent() override;

 private:
  Agent(pid_t pid, int from, int to, int errors);
  void after_wait(bool heard) override;
  Error why_ended(const std::list<wire::ToHost>& unread) override;

  pid_t pid_;
  Fd from_;
  Fd to_;
  Fd last_words_;
};

}  // namespace boardtap::standalone
