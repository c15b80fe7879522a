// The host's side of the protocol, for both boardtap and a standalone file.
#pragma once

#include <pthread.h>

#include <cstdint>
#include <list>
#include <optional>
#include <string>
#include <utility>
#include <variant>

#include "base/result.h"
#include "client/run_handler.h"
#include "client/silence.h"
#include "wire/protocol/channel.h"
#include "wire/protocol/messages.h"

namespace boardtap::client {

inline constexpr size_t kMaxFileSize = size_t{256} << 20;

// Every wait fails if the link ends or carries nonsense, or if the agent is silent for too long.
// Messages that arrive before an answer are kept, in order, for next().
class Connection {
 public:
  struct Settings {
    int from_agent = -1;
    int to_agent = -1;
    std::string name;         // For messages: "the agent on pi".
    std::string silent_name;  // What a silence is blamed on.
    int64_t silence_limit = 0;
    int64_t max_wait = kNever;  // Between two calls of after_wait().
    bool compresses = false;
    bool pings = true;  // Sends KeepAlive once in each silence.
  };

  explicit Connection(Settings settings);
  virtual ~Connection() = default;

  // `activity`, if given, is what the agent does from then on.
  void send(const wire::ToAgent& message, const std::string& activity = "");
  // Waits for an answer, or the next chunk of one, about `subject`. None if the agent refuses.
  template <class Answer>
  Result<std::optional<Answer>> receive(const std::string& subject) {
    Result<wire::ToHost> answer = wait_for_answer(subject);
    BOARDTAP_TRY(answer);
    if (auto* wanted = std::get_if<Answer>(&*answer)) return std::optional(std::move(*wanted));
    if (std::holds_alternative<wire::Refusal>(*answer)) return std::optional<Answer>();
    return out_of_turn();
  }

  // From here on, in both directions.
  void start_compressing() { channel_->start_compressing(); }

  Result<wire::Facts> facts(bool features);
  // None if the board cannot read it.
  Result<std::optional<std::string>> read(const wire::AskFile& question);
  // Waits until the chunk has left, or the last has been stored. Gives the reason for a refusal.
  Result<std::optional<std::string>> push(const wire::PushChunk& chunk);

  // Fails only if the plan is too large.
  Status start(wire::Start run);
  // Passes each message of the run to `handler` or `symbolizer`, until Done.
  Result<wire::Outcome> follow(RunHandler& handler, Symbolizer& symbolizer);
  Result<wire::ToHost> next();
  // Asks for the run to end in order.
  virtual void stop();

  Error out_of_turn() const;

 protected:
  // These two hooks hold no lock, so on the host they may throw.
  // `heard` says whether any bytes came. An interrupt also ends a wait.
  virtual void after_wait(bool heard) = 0;
  // Says why the link has ended, given the messages that are still unread.
  virtual Error why_ended(const std::list<wire::ToHost>& unread) = 0;

  // Sends `sign`, unless other bytes are waiting. Another thread may call it.
  void send_if_idle(const wire::KeepAlive& sign);
  // Gives the descriptors back, before they are closed.
  void disconnect() { channel_.reset(); }
  const Silence& silence() const { return silence_; }
  // What the agent is doing: "removing probes (7 of 20)".
  std::string activity() const;
  bool is_stopped() const { return is_stopped_; }

 private:
  void send_encoded(const std::string& payload);
  // Waits for the link, and queues the messages that it brings.
  Status exchange();
  void receive_all();
  void take(wire::ToHost& message);
  std::list<wire::ToHost>::iterator find_answer();
  Result<wire::ToHost> wait_for_answer(const std::string& subject);
  wire::Symbol name(wire::AskSymbol question, Symbolizer& symbolizer) const;

  const Settings settings_;
  std::optional<wire::Channel> channel_;
  pthread_mutex_t sending_ = PTHREAD_MUTEX_INITIALIZER;  // Guards the channel's sending half.
  std::list<wire::ToHost> inbox_;
  std::optional<Error> fault_;
  Silence silence_;
  std::string activity_ = "starting";  // As far as the messages show it.
  std::string reading_;                // The subject of the answer that is awaited.
  arch::Cpu cpu_ = arch::Cpu::Other;
  bool reads_input_ = false;  // The plan has an input probe.
  bool records_ = false;
  bool wants_input_ = false;
  bool is_stopped_ = false;
};

}  // namespace boardtap::client
