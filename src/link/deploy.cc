#include "link/deploy.h"

#include <fmt/format.h>
#include <poll.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <csignal>
#include <cstdlib>
#include <map>
#include <random>

#include "arch/host/cpu.h"
#include "base/parse.h"
#include "link/text.h"
#include "link/upload.h"
#include "link/wait.h"

namespace boardtap::link {
namespace {

constexpr std::string_view kScript =
#include "deploy.sh.inc"
    ;

constexpr size_t kMaxAgentSize = 64 << 20;
constexpr size_t kMaxGreetingLength = 1 << 20;

std::string describe_agent(const std::string& name, const std::string& agent) {
  if (agent.empty()) return fmt::format("size_{}=\n", name);
  return fmt::format("sha256_{0}={1} md5_{0}={2} size_{0}={3}\n", name, sha256_of(agent),
                     md5_of(agent), agent.size());
}

std::chrono::seconds seconds_from(const char* variable, int least, std::chrono::seconds usual) {
  const char* text = std::getenv(variable);
  if (text == nullptr || *text == '\0') return usual;
  const std::optional<int> seconds = positive_number(text, 86400);
  if (!seconds || *seconds < least) {
    throw Failure(fmt::format("{} is '{}'", variable, printable(text)),
                  {fmt::format("give a number of seconds, from {} to 86400", least)});
  }
  return std::chrono::seconds(*seconds);
}

bool may_use_sudo() {
  const char* text = std::getenv("BOARDTAP_SUDO");
  const std::string choice = text == nullptr || *text == '\0' ? "yes" : text;
  if (choice == "yes" || choice == "no") return choice == "yes";
  throw Failure(fmt::format("BOARDTAP_SUDO is '{}'", printable(choice)), {"give yes or no"});
}

// A shell function that sets $agent from $kind, or else fails.
std::string match_cpu_function() {
  std::string text = "match_cpu() {\n";
  for (const arch::AgentBuild& agent : arch::agent_builds()) {
    const std::string test =
        *agent.cpuinfo != '\0' ? fmt::format("grep -qE '{}' /proc/cpuinfo && ", agent.cpuinfo) : "";
    text += fmt::format("case $kind in 'Linux '{}) {}agent={} && return ;; esac\n",
                        fmt::join(split(agent.machines, '|'), "|'Linux '"), test, agent.name);
  }
  return text + "return 1\n}\n";
}

// One conversation with a board's shell.
class Deployment {
 public:
  Deployment(Transport& transport, const std::string& board, std::chrono::seconds timeout,
             const Options& options, Password password)
      : transport_(transport),
        board_(board),
        timeout_(timeout),
        options_(options),
        password_(std::move(password)) {
    std::random_device random;
    tag_ = fmt::format("{:08x}{:08x}", random(), random());
    for (const std::string& name : arch::agent_names()) {
      auto agent = read_file(options.agents / ("agent-" + name), kMaxAgentSize);
      agents_[name] = agent ? std::move(*agent) : "";
    }
  }

  bool run() {
    send(request(may_use_sudo()));
    std::optional<std::string> reply = next_reply();
    if (!reply) transport_.last_word_lines();  // Waits for its end, to learn of a Ctrl-C.
    if (transport_.take_terminal_back()) throw Failure("interrupted");
    if (!reply) return false;
    for (; reply; reply = next_reply()) {
      if (follow(*reply)) return true;
    }
    throw Failure(fmt::format("lost the link to {} while starting the agent", board_),
                  transport_.last_word_lines());
  }

 private:
  std::string request(bool with_sudo) const {
    utsname host{};
    ::uname(&host);
    std::string text =
        fmt::format("{{\ntag={} host_machine={} may_sudo={} unpackers='{}'\nset -- {}\n", tag_,
                    shell_word(host.machine), with_sudo,
                    transport_.traits().is_slow ? "unxz gunzip" : "", place_words());
    for (const auto& [name, agent] : agents_) text += describe_agent(name, agent);
    return text + match_cpu_function() + with_folder_functions(kScript) + "}\n";
  }

  // Returns true once the agent is starting.
  bool follow(const std::string& reply) {
    const size_t space = reply.find(' ');
    const std::string verb = reply.substr(0, space);
    const std::string rest = space == std::string::npos ? "" : printable(reply.substr(space + 1));
    if (verb == "start") {
      tell(options_.detail, fmt::format("{} the agent {}", sent_ ? "uploaded" : "reusing", rest));
      return true;
    }
    if (const auto words = split(rest, ' '); verb == "send" && agents_.contains(words.front())) {
      upload(words.front(), words.back());
    } else if (verb == "password") {
      sudo_password_ =
          password_
              .get(fmt::format("Password for sudo on {} (Enter for no sudo): ", board_), options_)
              .value_or("");
      send(sudo_password_ + "\n");
    } else if (verb == "sudo") {
      tell(options_.detail, "becoming root with sudo");
      send(sudo_password_ + "\n" + tag_ + "\n" + request(false));
    } else if (verb == "unsudo") {
      tell(options_.progress,
           fmt::format("sudo refused on {}, so the run continues without root: {}", board_,
                       password_.hidden_in(rest)));
    } else if (verb == "skip") {
      tell(options_.detail, "no place for the agent: " + rest);
      skipped_.push_back(rest);
    } else {
      throw refusal(verb, rest);
    }
    return false;
  }

  void upload(const std::string& name, const std::string& unpacker) {
    const std::string bytes = packed_for(unpacker, agents_[name]);
    tell(options_.detail, fmt::format("sending agent-{} ({} bytes)", name, bytes.size()));
    send(fmt::format("{}\n", bytes.size()));
    ProgressBar bar("sending the agent", bytes.size(), options_);
    for (size_t done = 0; done < bytes.size(); done += PIPE_BUF) {
      bar.show(done);
      send(std::string_view(bytes).substr(done, PIPE_BUF));
    }
    sent_ = true;
  }

  Failure refusal(const std::string& verb, const std::string& detail) {
    if (verb == "unsupported") return no_agent_for(board_, detail);
    if (verb == "unbuilt") return not_built(options_.agents / ("agent-" + detail));
    if (verb == "missing") {
      return Failure(fmt::format("{} has no {} command", board_, detail),
                     {"BusyBox provides it: enable it, or put it in the login's PATH"});
    }
    if (verb == "terminal") {
      return Failure(
          fmt::format("{} allocates a terminal, which would corrupt binary data", board_),
          {"turn the terminal off: 'adb shell -T', 'ssh -T', 'docker exec -i' without -t"});
    }
    if (verb == "nowhere") {
      skipped_.emplace_back(kNoPlaceAdvice);
      return Failure(fmt::format("{} has no place to run the agent from", board_), skipped_);
    }
    return Failure(fmt::format("the shell on {} gave the answer '{}'", board_, printable(verb)));
  }

  void await_transport(int fd, short events) {
    Deadline deadline(timeout_);
    while (!await(fd, events, options_)) {
      // The user may take any time over a password.
      if (transport_.lend_terminal()) deadline = Deadline(timeout_);
      if (deadline.passed()) throw silence(fmt::format("in {} s", timeout_.count()));
    }
  }

  Failure silence(const std::string& how_long) const {
    std::vector<std::string> notes = transport_.complaints();
    for (const std::string& line : last_lines(greeting_, 3)) notes.push_back("it printed: " + line);
    notes.emplace_back("check that the board is up, and that the target leads to a shell");
    notes.emplace_back("BOARDTAP_CONNECT_TIMEOUT=SECONDS raises the timeout, for a slow link");
    return Failure(fmt::format("no answer from {} {}", board_, how_long), notes);
  }

  // Stops early if the transport has gone, which the next read will show.
  void send(std::string_view bytes) {
    while (!bytes.empty()) {
      await_transport(transport_.to_agent(), POLLOUT);
      const auto previous = std::signal(SIGPIPE, SIG_IGN);
      // A pipe that is ready takes this much without blocking.
      const ssize_t put =
          ::write(transport_.to_agent(), bytes.data(), std::min<size_t>(bytes.size(), PIPE_BUF));
      std::signal(SIGPIPE, previous);
      if (put < 0) return;
      bytes.remove_prefix(static_cast<size_t>(put));
    }
  }

  // Reads a byte at a time, because what follows the last line belongs to the agent.
  std::optional<std::string> next_line() {
    std::string line;
    for (char byte = 0;; line += byte) {
      await_transport(transport_.from_agent(), POLLIN);
      if (::read(transport_.from_agent(), &byte, 1) != 1) return std::nullopt;
      if (++received_ > kMaxGreetingLength) throw silence("in a megabyte of output");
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

  Transport& transport_;
  const std::string& board_;
  std::chrono::seconds timeout_;
  const Options& options_;
  Password password_;
  std::string sudo_password_;
  std::string tag_;
  std::map<std::string, std::string> agents_;  // Empty where one has not been built.
  std::string greeting_;                       // The lines that were not for us.
  std::vector<std::string> skipped_;
  size_t received_ = 0;
  bool sent_ = false;
};

}  // namespace

std::chrono::seconds connect_timeout(std::chrono::seconds usual) {
  return seconds_from("BOARDTAP_CONNECT_TIMEOUT", 1, usual);
}

std::chrono::seconds link_timeout() {
  return seconds_from("BOARDTAP_LINK_TIMEOUT", 5, std::chrono::seconds(30));
}

Failure no_agent_for(const std::string& board, const std::string& kind) {
  return Failure(fmt::format("boardtap has no agent for {}, which is {}", board, kind),
                 {"it runs on Linux for little-endian ARMv5, ARMv6, ARMv7 and AArch64"});
}

Failure not_built(const std::filesystem::path& program) {
  return Failure("cannot read " + program.string(), {"build it with ./dev build"});
}

bool deploy(Transport& transport, const std::string& board, std::chrono::seconds timeout,
            const Options& options, const Password& password) {
  try {
    return Deployment(transport, board, timeout, options, password).run();
  } catch (const Failure&) {
    transport.abandon();
    throw;
  }
}

}  // namespace boardtap::link
