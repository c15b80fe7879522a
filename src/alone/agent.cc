#include "alone/agent.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <utility>

#include "agent/kernel/link_depth.h"
#include "agent/serve.h"
#include "base/clock.h"

namespace boardtap::alone {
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

Error unexpected(const wire::ToHost& message) {
  const auto* refusal = std::get_if<wire::Refusal>(&message);
  return {refusal != nullptr ? refusal->message : "the run ended before it began"};
}

}  // namespace

Result<std::unique_ptr<Agent>> Agent::start(bool prints) {
  int up[2];
  int down[2];
  if (::pipe2(up, O_CLOEXEC) != 0 || ::pipe2(down, O_CLOEXEC) != 0) {
    return system_error("cannot make a pipe");
  }
  const pid_t child = ::fork();
  if (child < 0) return system_error("cannot start the agent");
  if (child == 0) {
    ::setsid();  // Out of the reach of Ctrl-C, so that the run can end in order.
    ::dup2(down[0], STDIN_FILENO);
    ::dup2(up[1], STDOUT_FILENO);
    // Whoever reads our standard error must see it end when we go into the background.
    ::dup2(Fd(::open("/dev/null", O_WRONLY)).get(), STDERR_FILENO);
    for (const int end : {up[0], up[1], down[0], down[1]}) ::close(end);
    if (!prints) agent::limit_own_processes(2);
    ::_exit(agent::serve(agent::StartedBy::StandaloneFile));
  }
  ::close(up[1]);
  ::close(down[0]);
  catch_interrupts();
  std::unique_ptr<Agent> agent(new Agent);
  agent->pid_ = child;
  agent->from_.reset(up[0]);
  agent->to_.reset(down[1]);
  agent->channel_.emplace(up[0], down[1], wire::kMaxToHost);
  return agent;
}

Agent::~Agent() {
  channel_.reset();
  to_.reset();
  from_.reset();
  ::waitpid(pid_, nullptr, 0);
}

void Agent::send(const wire::ToAgent& message) {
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
  ::ppoll(watched, std::size(watched), nullptr, &usual);
  ::sigprocmask(SIG_SETMASK, &usual, nullptr);
  if (watched[2].revents != 0) {
    wants_input_ = false;
    std::string typed(kInputSize, '\0');
    typed.resize(std::max<ssize_t>(::read(STDIN_FILENO, typed.data(), typed.size()), 0));
    send(wire::Input{typed});
  }
  channel_->transfer();
}

Result<wire::ToHost> Agent::next() {
  for (;; wait()) {
    const Result<std::optional<std::string>> payload = channel_->receive();
    BOARDTAP_TRY(payload);
    if (const std::optional<std::string>& bytes = *payload) return wire::decode_to_host(*bytes);
    if (channel_->input_ended()) return Error{"the process that held the probes has died"};
  }
}

Result<wire::Facts> Agent::facts(bool features) {
  send(wire::AskFacts{features});
  const Result<wire::ToHost> answer = next();
  BOARDTAP_TRY(answer);
  const auto* facts = std::get_if<wire::Facts>(&*answer);
  return facts != nullptr ? Result<wire::Facts>(*facts) : unexpected(*answer);
}

Result<std::string> Agent::read_file(const std::string& path) {
  send(wire::AskFile{path});
  for (std::string bytes;;) {
    const Result<wire::ToHost> answer = next();
    BOARDTAP_TRY(answer);
    const auto* chunk = std::get_if<wire::FileChunk>(&*answer);
    if (chunk == nullptr) return unexpected(*answer);
    bytes += chunk->bytes;
    if (chunk->last) return bytes;
  }
}

}  // namespace boardtap::alone
