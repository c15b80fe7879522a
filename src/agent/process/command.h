// The -c command: forked and held, released once the probes are on, and ended with the run.
#pragma once

#include <sys/types.h>

#include <array>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "base/file.h"
#include "base/result.h"
#include "wire/protocol/messages.h"

namespace boardtap::agent {

class Command {
 public:
  using Sink = std::function<void(wire::Stream, std::string_view)>;

  // Forks a process that will run `text` in the current directory, and passes its output to `sink`.
  static Result<std::unique_ptr<Command>> hold(const std::string& text, Sink sink);
  ~Command() { end(); }

  pid_t pid() const { return pid_; }
  void release();

  // Call carry_output() when one of these is readable. One that has ended is -1.
  std::array<int, 2> descriptors() const { return {output_.get(), errors_.get()}; }
  void carry_output();

  bool ended();
  // Ends what is left of its process group, with TERM and then KILL, and carries the last output.
  void end();

  // These two speak only of a command that ended by itself.
  std::optional<Error> failure_to_start() const;
  // Such as "exited with status 3". Empty if it succeeded.
  std::string failure() const;

 private:
  Command() = default;
  bool group_ended();
  bool wait_for_group();
  void carry(Fd& pipe, wire::Stream stream);

  pid_t pid_ = 0;
  std::string program_;
  Sink sink_;
  Fd output_;
  Fd errors_;
  Fd report_;               // Holds errno if the exec failed.
  std::array<Fd, 2> life_;  // The command's process group ends with these, if the agent is killed.
  bool released_ = false;
  bool reaped_ = false;
  bool signalled_ = false;
  bool finished_ = false;
  int status_ = 0;
  int exec_error_ = 0;
};

}  // namespace boardtap::agent
