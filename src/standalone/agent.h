// The agent of a standalone file: a child process, which takes this one for its host.
#pragma once

#include <sys/types.h>

#include <memory>
#include <optional>
#include <string>

#include "base/file.h"
#include "base/result.h"
#include "wire/protocol/channel.h"
#include "wire/protocol/messages.h"
#include "wire/protocol/silence.h"

namespace boardtap::standalone {

inline constexpr int kInterruptedStatus = 130;

// From then on, Ctrl-C, SIGTERM or SIGHUP stops the run, and a second one ends this process.
class Agent {
 public:
  // Unless `prints`, no ancestor of this process carries the script's output.
  static Result<std::unique_ptr<Agent>> start(bool prints);
  // Waits for it to leave the board as it was, unless it has stopped answering.
  ~Agent();

  void send(const wire::ToAgent& message);
  Result<wire::ToHost> next();
  // Answers AskInput, once standard input has something.
  void forward_input() { wants_input_ = true; }
  void stop();

  Result<wire::Facts> facts(bool features);
  Result<std::string> read_file(const wire::AskFile& question);

 private:
  Agent();
  void wait();
  Error death();

  pid_t pid_ = 0;
  Fd from_;
  Fd to_;
  Fd last_words_;
  std::optional<wire::Channel> channel_;
  wire::Silence silence_;
  wire::Activity activity_;
  bool wants_input_ = false;
  bool is_stopped_ = false;
};

}  // namespace boardtap::standalone
