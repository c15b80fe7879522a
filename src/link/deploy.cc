#include "link/deploy.h"

#include <fmt/core.h>
#include <md5.h>
#include <poll.h>
#include <sha2.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <climits>
#include <csignal>
#include <cstdlib>
#include <map>
#include <random>

#include "base/failure.h"
#include "link/text.h"
#include "link/wait.h"

namespace boardtap::link {
namespace {

constexpr std::string_view kScript =
#include "deploy.sh.inc"
    ;

constexpr const char* kAgents[] = {"armv5", "armv7", "arm64", "host"};
constexpr size_t kLargestAgent = 64 << 20;
constexpr size_t kLongestGreeting = 1 << 20;

std::string describe_agent(const std::string& name, const std::string& agent) {
  if (agent.empty()) return fmt::format("size_{}=\n", name);
  const auto* bytes = reinterpret_cast<const uint8_t*>(agent.data());
  char sha256[SHA256_DIGEST_STRING_LENGTH];
  char md5[MD5_DIGEST_STRING_LENGTH];
  return fmt::format("sha256_{0}={1} md5_{0}={2} size_{0}={3}\n", name,
                     SHA256Data(bytes, agent.size(), sha256), MD5Data(bytes, agent.size(), md5),
                     agent.size());
}

std::string script_without_comments() {
  std::string script;
  for (const std::string& line : split(kScript, '\n')) {
    const size_t start = line.find_first_not_of(' ');
    if (start != std::string::npos && line[start] != '#') script += line.substr(start) + "\n";
  }
  return script;
}

// One conversation with a board's shell.
class Deployment {
 public:
  Deployment(Carrier& carrier, const std::string& board, std::chrono::seconds patience,
             const Options& options)
      : carrier_(carrier), board_(board), patience_(patience), options_(options) {
    std::random_device random;
    tag_ = fmt::format("{:08x}{:08x}", random(), random());
    for (const std::string name : kAgents) {
      auto agent = read_file(options.agents / ("agent-" + name), kLargestAgent);
      agents_[name] = agent ? std::move(*agent) : "";
    }
  }

  bool run() {
    send(request());
    std::optional<std::string> reply = next_reply();
    if (!reply) carrier_.last_word_lines();  // Waits for its end, to learn of a Ctrl-C.
    if (carrier_.take_terminal_back()) throw Failure("interrupted");
    if (!reply) return false;
    for (; reply; reply = next_reply()) {
      if (follow(*reply)) return true;
    }
    throw Failure(fmt::format("lost the link to {} while starting the agent", board_),
                  carrier_.last_word_lines());
  }

 private:
  std::string request() const {
    utsname host{};
    ::uname(&host);
    std::string text = fmt::format("{{\ntag={} host_machine={}\n", tag_, shell_word(host.machine));
    for (const auto& [name, agent] : agents_) text += describe_agent(name, agent);
    return text + script_without_comments() + "}\n";
  }

  // Returns true once the agent is starting.
  bool follow(const std::string& reply) {
    const size_t space = reply.find(' ');
    const std::string verb = reply.substr(0, space);
    const std::string rest = space == std::string::npos ? "" : escaped(reply.substr(space + 1));
    if (verb == "start") {
      tell(options_.detail, fmt::format("{} the agent {}", sent_ ? "uploaded" : "reusing", rest));
      return true;
    }
    if (verb == "send" && agents_.contains(rest)) {
      tell(options_.detail, fmt::format("sending agent-{} ({} bytes)", rest, agents_[rest].size()));
      send(agents_[rest]);
      sent_ = true;
    } else if (verb == "skip") {
      tell(options_.detail, "no place for the agent: " + rest);
      skipped_.push_back(rest);
    } else {
      throw refusal(verb, rest);
    }
    return false;
  }

  Failure refusal(const std::string& verb, const std::string& detail) {
    if (verb == "unsupported") {
      return Failure(fmt::format("boardtap has no agent for {}, which is {}", board_, detail),
                     {"it runs on Linux for little-endian ARMv5, ARMv6, ARMv7 and AArch64"});
    }
    if (verb == "unbuilt") {
      return Failure(fmt::format("cannot read {}/agent-{}", options_.agents.string(), detail),
                     {"build it with ./dev build"});
    }
    if (verb == "missing") {
      return Failure(fmt::format("{} has no {} command", board_, detail),
                     {"BusyBox has one: enable it, or put it in the login's PATH"});
    }
    if (verb == "terminal") {
      return Failure(fmt::format("{} gives a terminal, which would alter binary data", board_),
                     {"ask for none: 'adb shell -T', 'ssh -T', 'docker exec -i' without -t"});
    }
    if (verb == "nowhere") {
      skipped_.emplace_back("mount a tmpfs on /tmp, or set TMPDIR in the board's environment");
      return Failure(fmt::format("{} has no place to run the agent from", board_), skipped_);
    }
    return Failure(fmt::format("the shell on {} gave the answer '{}'", board_, escaped(verb)));
  }

  void await_carrier(int fd, short events) {
    Deadline deadline(patience_);
    while (!await(fd, events, options_)) {
      // The user may take any time over a password.
      if (carrier_.lend_terminal()) deadline = Deadline(patience_);
      if (deadline.passed()) throw silence(fmt::format("in {} s", patience_.count()));
    }
  }

  Failure silence(const std::string& how_long) const {
    std::vector<std::string> notes = carrier_.complaints();
    for (const std::string& line : last_lines(greeting_, 3)) notes.push_back("it printed: " + line);
    notes.emplace_back("check that the board is up, and that the target leads to a shell");
    notes.emplace_back("BOARDTAP_CONNECT_TIMEOUT=SECONDS gives a slow link more time");
    return Failure(fmt::format("no answer from {} {}", board_, how_long), notes);
  }

  // Stops early if the carrier has gone, which the next read will show.
  void send(std::string_view bytes) {
    while (!bytes.empty()) {
      await_carrier(carrier_.to_agent(), POLLOUT);
      const auto previous = std::signal(SIGPIPE, SIG_IGN);
      // A pipe that is ready takes this much without blocking.
      const ssize_t put =
          ::write(carrier_.to_agent(), bytes.data(), std::min<size_t>(bytes.size(), PIPE_BUF));
      std::signal(SIGPIPE, previous);
      if (put < 0) return;
      bytes.remove_prefix(static_cast<size_t>(put));
    }
  }

  // Reads a byte at a time, because what follows the last line belongs to the agent.
  std::optional<std::string> next_line() {
    std::string line;
    for (char byte = 0;; line += byte) {
      await_carrier(carrier_.from_agent(), POLLIN);
      if (::read(carrier_.from_agent(), &byte, 1) != 1) return std::nullopt;
      if (++received_ > kLongestGreeting) throw silence("in a megabyte of output");
      if (byte == '\n') return line;
    }
  }

  std::optional<std::string> next_reply() {
    const std::string prefix = tag_ + ": ";
    while (std::optional<std::string> line = next_line()) {
      if (line->starts_with(prefix))
        return line->ends_with('\r') ? "terminal" : line->substr(prefix.size());
      greeting_ += *line + "\n";
    }
    return std::nullopt;
  }

  Carrier& carrier_;
  const std::string& board_;
  std::chrono::seconds patience_;
  const Options& options_;
  std::string tag_;
  std::map<std::string, std::string> agents_;  // Empty where one has not been built.
  std::string greeting_;                       // The lines that were not for us.
  std::vector<std::string> skipped_;
  size_t received_ = 0;
  bool sent_ = false;
};

}  // namespace

std::chrono::seconds connect_timeout(std::chrono::seconds usual) {
  const char* text = std::getenv("BOARDTAP_CONNECT_TIMEOUT");
  if (text == nullptr || *text == '\0') return usual;
  const std::optional<int> seconds = positive_number(text, 86400);
  if (!seconds) {
    throw Failure(fmt::format("BOARDTAP_CONNECT_TIMEOUT is '{}'", escaped(text)),
                  {"give a number of seconds, from 1 to 86400"});
  }
  return std::chrono::seconds(*seconds);
}

bool deploy(Carrier& carrier, const std::string& board, std::chrono::seconds patience,
            const Options& options) {
  try {
    return Deployment(carrier, board, patience, options).run();
  } catch (const Failure&) {
    carrier.abandon();
    throw;
  }
}

}  // namespace boardtap::link
