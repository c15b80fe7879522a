// The agent, as the host sees it at the far end of a link.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <thread>

#include "base/failure.h"
#include "client/connection.h"
#include "link/link.h"
#include "symbols/store/board_queries.h"

namespace boardtap::session {

// Thrown to leave a wait that the user has given up on.
struct Interrupted {};

inline void catch_interrupts() {
  constexpr unsigned kLastSeconds = 5;
  value_or_throw(client::catch_interrupts(kLastSeconds));
}

// The link has ended or carries nonsense, or the agent has stopped answering.
class LinkFailure : public Failure {
 public:
  using Failure::Failure;
};

// For what a run can do without, such as symbols: any Failure but the link's gives an empty result.
template <class Read>
auto unless_unreadable(const Read& read) -> decltype(read()) {
  try {
    return read();
  } catch (const LinkFailure&) {
    throw;
  } catch (const Failure&) {
    return decltype(read())();
  }
}

class Console;

// Every wait throws LinkFailure if the link fails, or the agent is silent for too long. Before
// start(), Ctrl-C makes it throw Interrupted. After, the first Ctrl-C stops the run and only the
// second throws.
class Agent final : public symbols::BoardQueries, private client::Connection {
 public:
  // `console` is told what an interrupted wait is for.
  Agent(link::Link& link, std::string target, Console* console = nullptr);
  Agent(link::Link& link, std::string target, Console* console, int64_t silence_limit);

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

  using Connection::start_compressing;
  void start(const wire::Plan& plan, const wire::RunOptions& options);
  // In place of start().
  void clean();
  wire::Outcome follow(client::RunHandler& handler, client::Symbolizer& symbolizer);
  // The run's next message. The last is Done.
  wire::ToHost next();
  void stop() override;
  // For a caller that waits on something else, and has seen a signal.
  void heed_interrupts();

  [[noreturn]] void fail_out_of_turn() const;

 private:
  void after_wait(bool heard) override;
  Error why_ended(const std::list<wire::ToHost>& unread) override;
  void keep_alive();
  void say_what_is_awaited();
  template <class Answer>
  Answer ask(const wire::ToAgent& question, const std::string& subject);

  link::Link& link_;
  std::string target_;
  Console* console_;
  int64_t stopped_at_ = 0;  // How far into this silence it was sent Stop.
  bool has_said_what_is_awaited_ = false;
  bool started_ = false;
  // A thread, so that the agent hears from us while we wait for a pager or read debug information.
  std::jthread pulse_;
};

}  // namespace boardtap::session
