// The agent, as the host sees it at the far end of a link.
#pragma once

#include <cstdint>
#include <deque>
#include <memory>
#include <optional>
#include <string>

#include "base/failure.h"
#include "link/link.h"
#include "symbols/store/board_queries.h"
#include "wire/protocol/channel.h"
#include "wire/protocol/messages.h"
#include "wire/protocol/silence.h"

namespace boardtap::session {

// The link has ended or carries nonsense, or the agent has stopped answering.
class LinkFailure : public Failure {
 public:
  using Failure::Failure;
};

class Console;

// Every wait throws LinkFailure if the link fails, or the agent is silent for too long. Before
// start(), Ctrl-C makes it throw Interrupted. After, the first Ctrl-C stops the run and only the
// second throws.
class Agent : public symbols::BoardQueries {
 public:
  // `console` is told what an interrupted wait is for.
  Agent(link::Link& link, std::string target, Console* console = nullptr);
  Agent(link::Link& link, std::string target, Console* console, int64_t silence_limit);
  ~Agent() override;

  bool link_is_slow() const { return link_.traits().is_slow; }

  // Checked, and safe to show.
  wire::Facts facts(bool features);
  // None if the board cannot read it.
  std::optional<std::string> read_file(const std::string& path);
  std::optional<std::string> read_tracefs(const std::string& name) override;
  std::string kernel_code(const wire::AskKernelCode& range) override;
  std::optional<wire::FileIdentity> identify(const std::string& name) override;
  std::vector<wire::FileIdentity> other_copies(const wire::AskOtherCopies& question) override;
  std::vector<std::string> list_directory(const std::string& path) override;
  wire::FeatureProbes feature_probes(bool tries_perf);
  // Copies a file into the run's directory under its base name. Throws Failure.
  void push(const std::string& path);

  void start(const wire::Plan& plan, const wire::RunOptions& options);
  // In place of start().
  void clean();
  // The run's next message. The last is Done.
  wire::ToHost next();
  void send(const wire::ToAgent& message);
  // Answers AskInput, once this process's standard input has something.
  void forward_input();
  void stop();
  // For a caller that waits on something else, and has seen a signal.
  void heed_interrupts();

  [[noreturn]] void fail_out_of_turn() const;

 private:
  struct Pulse;

  void keep_alive();
  void add_silence(int64_t waited);
  std::string activity() const;
  void say_what_is_awaited();
  std::optional<std::string> read(const wire::AskFile& question);
  template <class Answer>
  std::optional<Answer> receive(const std::string& subject);
  // Waits for the link, and queues the messages that it brings.
  void exchange();
  void receive_all();
  std::optional<wire::ToHost> take_answer();
  wire::ToHost wait_for_answer();
  [[noreturn]] void fail_ended();

  link::Link& link_;
  std::string target_;
  wire::Channel channel_;
  std::deque<wire::ToHost> inbox_;
  std::optional<Error> fault_;
  Console* console_;
  wire::Silence silence_;
  wire::Activity activity_;
  std::string reading_;     // The file that it has been asked for, if any.
  int64_t stopped_at_ = 0;  // How far into this silence it was sent Stop.
  bool has_said_what_is_awaited_ = false;
  bool started_ = false;
  bool reads_input_ = false;  // The plan has an input probe.
  bool wants_input_ = false;
  bool stopped_ = false;
  std::unique_ptr<Pulse> pulse_;
};

}  // namespace boardtap::session
