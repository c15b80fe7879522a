// The agent, as the host sees it at the far end of a link.
#pragma once

#include <cstdint>
#include <deque>
#include <memory>
#include <optional>
#include <string>

#include "base/failure.h"
#include "link/link.h"
#include "wire/channel.h"
#include "wire/messages.h"

namespace boardtap::session {

// The link has ended, or carries nonsense.
class LinkFailure : public Failure {
 public:
  using Failure::Failure;
};

// Every wait throws LinkFailure if the link fails. Before start(), Ctrl-C makes it throw
// Interrupted. After, the first Ctrl-C stops the run and only the second throws.
class Agent {
 public:
  Agent(link::Link& link, std::string target);
  ~Agent();

  bool link_is_slow() const { return link_.traits().is_slow; }

  // Checked, and safe to show.
  wire::Facts facts(bool features);
  // None if the board cannot read it.
  std::optional<std::string> read_file(const std::string& path);
  // Copies a file into the run's directory under its base name. Throws Failure.
  void push(const std::string& path);

  void start(const wire::Plan& plan, const wire::RunOptions& options);
  // In place of start().
  void clean();
  // The run's next message. The last is Done.
  wire::ToHost next();
  void answer(const wire::Symbol& symbol) { send(symbol); }
  void answer(const wire::Unwinding& table) { send(table); }
  // Answers AskInput, once this process's standard input has something.
  void forward_input();
  void stop();
  // For a caller that waits on something else, and has seen a signal.
  void heed_interrupts();

  [[noreturn]] void fail_out_of_turn() const;

 private:
  struct Pulse;

  void keep_alive();
  void check_silence(int64_t now) const;
  void send(const wire::ToAgent& message);
  // Waits for the link, at most until `deadline`, and queues the messages that it brings.
  void exchange(int64_t deadline);
  void receive_all();
  std::optional<wire::ToHost> take_answer();
  wire::ToHost wait_for_answer();
  [[noreturn]] void fail_ended();

  link::Link& link_;
  std::string target_;
  wire::Channel channel_;
  std::deque<wire::ToHost> inbox_;
  std::optional<Error> fault_;
  int64_t silence_limit_ = 0;  // 0 if the link itself notices a dead board.
  int64_t heard_at_ = 0;
  bool started_ = false;
  bool reads_input_ = false;  // The plan has an input probe.
  bool wants_input_ = false;
  bool stopped_ = false;
  std::unique_ptr<Pulse> pulse_;
};

}  // namespace boardtap::session
