#include "standalone/agent.h"

#include <fcntl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>

#include "agent/core/liveness.h"
#include "agent/kernel/output_readers.h"
#include "agent/run/serve.h"
#include "base/clock.h"
#include "wire/protocol/frames.h"

namespace boardtap::standalone {
namespace {

constexpr size_t kMaxLastWords = 1024;

// As for boardtap itself.
int64_t silence_limit() {
  constexpr long kDefault = 30;
  constexpr long kMin = 5;
  constexpr long kMax = 1'000'000;
  const char* variable = std::getenv("BOARDTAP_LINK_TIMEOUT");
  const long given = variable != nullptr ? std::strtol(variable, nullptr, 10) : 0;
  return 2 * kSecond * (given > 0 ? std::clamp(given, kMin, kMax) : kDefault);
}

}  // namespace

Result<std::unique_ptr<Agent>> Agent::spawn(bool prints) {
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
  std::unique_ptr<Agent> agent(new Agent(child, up[0], down[1], errors[0]));
  BOARDTAP_TRY(client::catch_interrupts(0));
  return agent;
}

Agent::Agent(pid_t pid, int from, int to, int errors)
    : Connection({from, to, "the agent", "the agent", silence_limit()}),
      pid_(pid),
      from_(from),
      to_(to),
      last_words_(errors) {}

Agent::~Agent() {
  disconnect();
  to_.reset();
  from_.reset();
  // Its watchdog sees to whatever is left.
  if (silence().is_too_long()) return;
  agent::call_with_timeout(static_cast<int>(silence().limit() / kSecond),
                           [&] { return ::waitpid(pid_, nullptr, 0); });
}

void Agent::after_wait(bool /*heard*/) {
  if (client::interrupts() > 0) stop();
}

Error Agent::why_ended(const std::list<wire::ToHost>& unread) {
  if (!unread.empty() && std::holds_alternative<wire::Done>(unread.back())) {
    return {"the run ended before it began"};
  }
  const std::optional<int> status = agent::wait_for_child(pid_);
  Error error{"the process that held the probes has died"};
  if (status && WIFSIGNALED(*status)) {
    const int number = WTERMSIG(*status);
    error.message += " of signal " + std::to_string(number) + " (" + ::strsignal(number) + ")";
  }
  std::string words(kMaxLastWords, '\0');
  words.resize(std::max<ssize_t>(::read(last_words_.get(), words.data(), words.size()), 0));
  const size_t place = words.find(wire::kCrashPc);
  error.advice = place != std::string::npos ? words.substr(place + 1) : words;
  return error;
}

}  // namespace boardtap::standalone
