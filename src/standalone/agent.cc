#include "standalone/agent.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstdlib>
#include <cstring>
#include <utility>

#include "agent/core/liveness.h"
#include "agent/kernel/output_readers.h"
#include "agent/run/serve.h"
#include "base/clock.h"

namespace boardtap::standalone {
namespace {

constexpr int kInterrupts[] = {SIGINT, SIGTERM, SIGHUP};
// timeout(1) signals its child and then its group, and a closing terminal may also send two.
constexpr int64_t kSameInterrupt = 250 * kMillisecond;
constexpr size_t kInputSize = 1024;

volatile sig_atomic_t is_interrupted = 0;

void on_interrupt(int /*number*/) {
  static int64_t first_time = 0;
  if (is_interrupted == 0) first_time = monotonic_ns();
  is_interrupted = 1;
  if (monotonic_ns() - first_time > kSameInterrupt) ::_exit(kInterruptedStatus);
}

sigset_t interrupts() {
  sigset_t all;
  ::sigemptyset(&all);
  for (const int number : kInterrupts) ::sigaddset(&all, number);
  return all;
}

void catch_interrupts() {
  struct sigaction action {};
  action.sa_handler = on_interrupt;
  action.sa_flags = SA_RESTART;
  action.sa_mask = interrupts();
  for (const int number : kInterrupts) {
    struct sigaction before {};
    ::sigaction(number, &action, &before);
    if (number == SIGHUP && before.sa_handler == SIG_IGN) ::signal(number, SIG_IGN);  // nohup
  }
  ::signal(SIGPIPE, SIG_IGN);
  ::signal(SIGXFSZ, SIG_IGN);
}

// As for boardtap itself.
int64_t silence_limit() {
  constexpr long kUsual = 30;
  constexpr long kLeast = 5;
  constexpr long kMax = 1'000'000;
  const char* variable = std::getenv("BOARDTAP_LINK_TIMEOUT");
  const long given = variable != nullptr ? std::strtol(variable, nullptr, 10) : 0;
  return 2 * kSecond * (given > 0 ? std::clamp(given, kLeast, kMax) : kUsual);
}

Error unexpected(const wire::ToHost& message) {
  const auto* refusal = std::get_if<wire::Refusal>(&message);
  return {refusal != nullptr ? refusal->message : "the run ended before it began"};
}

}  // namespace

Result<std::unique_ptr<Agent>> Agent::start(bool prints) {
  int up[2];
  int down[2];
  int errors[2];
  if (::pipe2(up, O_CLOEXEC) != 0 || ::pipe2(down, O_CLOEXEC) != 0 ||
      ::pipe2(errors, O_CLOEXEC | O_NONBLOCK) != 0) {
    return system_error("cannot make a pipe");
  }
  const pid_t child = ::fork();
  if (child < 0) return system_error("cannot start the agent");
  if (child == 0) {
    ::setsid();  // Out of the reach of Ctrl-C, so that the run can end in order.
    agent::note_standalone_parent(prints);
    ::dup2(down[0], STDIN_FILENO);
    ::dup2(up[1], STDOUT_FILENO);
    // Whoever reads our standard error must see it end when we go into the background.
    ::dup2(errors[1], STDERR_FILENO);
    for (const int end : {up[0], up[1], down[0], down[1], errors[0], errors[1]}) ::close(end);
    ::_exit(agent::serve(agent::StartedBy::StandaloneFile));
  }
  for (const int end : {up[1], down[0], errors[1]}) ::close(end);
  catch_interrupts();
  std::unique_ptr<Agent> agent(new Agent);
  agent->pid_ = child;
  agent->from_.reset(up[0]);
  agent->to_.reset(down[1]);
  agent->last_words_.reset(errors[0]);
  agent->channel_.emplace(up[0], down[1], wire::kMaxToHost);
  return agent;
}

Agent::Agent() : silence_(silence_limit()) {}

Agent::~Agent() {
  channel_.reset();
  to_.reset();
  from_.reset();
  // Its watchdog sees to whatever is left.
  if (silence_.is_too_long()) return;
  agent::call_with_timeout(static_cast<int>(silence_.limit() / kSecond),
                           [&] { return ::waitpid(pid_, nullptr, 0); });
}

void Agent::send(const wire::ToAgent& message) {
  activity_.note(message);
  channel_->send(wire::encode_message(message));
  channel_->write_some();
}

void Agent::stop() {
  if (!std::exchange(is_stopped_, true)) send(wire::Stop{});
}

void Agent::wait() {
  // Held back until the wait itself, so that none slips in just before it.
  const sigset_t held = interrupts();
  sigset_t usual;
  ::sigprocmask(SIG_BLOCK, &held, &usual);
  if (is_interrupted != 0) stop();
  const auto [input, output] = channel_->watched();
  pollfd watched[] = {input, output, {wants_input_ ? STDIN_FILENO : -1, POLLIN, 0}};
  timespec longest{};
  longest.tv_sec = static_cast<time_t>(silence_.next_wait() / kSecond);
  longest.tv_nsec = static_cast<long>(silence_.next_wait() % kSecond);
  const int64_t looked_at = monotonic_ns();
  ::ppoll(watched, std::size(watched), &longest, &usual);
  ::sigprocmask(SIG_SETMASK, &usual, nullptr);
  watched[0].revents != 0 ? silence_.end() : silence_.add(monotonic_ns() - looked_at);
  if (silence_.take_ping()) send(wire::KeepAlive{});
  if (watched[2].revents != 0) {
    wants_input_ = false;
    std::string typed(kInputSize, '\0');
    typed.resize(std::max<ssize_t>(::read(STDIN_FILENO, typed.data(), typed.size()), 0));
    send(wire::Input{typed});
  }
  // Bytes that have come since the poll are left for the next, so that they end the silence.
  watched[0].revents != 0 ? channel_->transfer() : channel_->write_some();
}

Error Agent::death() {
  const std::optional<int> status = agent::wait_for_child(pid_);
  Error error{"the process that held the probes has died"};
  if (status && WIFSIGNALED(*status)) {
    const int number = WTERMSIG(*status);
    error.message += " of signal " + std::to_string(number) + " (" + ::strsignal(number) + ")";
  }
  std::string words(kInputSize, '\0');
  words.resize(std::max<ssize_t>(::read(last_words_.get(), words.data(), words.size()), 0));
  const size_t place = words.find("at pc ");
  error.advice = place != std::string::npos ? words.substr(place) : words;
  return error;
}

Result<wire::ToHost> Agent::next() {
  while (true) {
    const Result<std::optional<std::string>> payload = channel_->receive();
    BOARDTAP_TRY(payload);
    if (const std::optional<std::string>& bytes = *payload) {
      Result<wire::ToHost> message = wire::decode_to_host(*bytes);
      if (message) activity_.note(*message);
      if (message && wire::is_only_a_sign(*message)) continue;
      return message;
    }
    if (channel_->input_ended()) return death();
    if (silence_.is_too_long()) return wire::no_answer("the agent", activity_.text(), silence_);
    wait();
  }
}

Result<wire::Facts> Agent::facts(bool features) {
  send(wire::AskFacts{features});
  const Result<wire::ToHost> answer = next();
  BOARDTAP_TRY(answer);
  const auto* facts = std::get_if<wire::Facts>(&*answer);
  return facts != nullptr ? Result<wire::Facts>(*facts) : unexpected(*answer);
}

Result<std::string> Agent::read_file(const wire::AskFile& question) {
  send(question);
  activity_.set("reading " + question.path);
  for (std::string bytes;;) {
    const Result<wire::ToHost> answer = next();
    BOARDTAP_TRY(answer);
    const auto* chunk = std::get_if<wire::FileChunk>(&*answer);
    if (chunk == nullptr) return unexpected(*answer);
    bytes += chunk->bytes;
    if (chunk->last) return bytes;
  }
}

}  // namespace boardtap::standalone
