// A way to reach a board: a shell on it, turned into a running agent.
#pragma once

#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <string>

namespace boardtap::link {

// Shows one line of progress to the user.
using Progress = std::function<void(const std::string&)>;

struct Traits {
  bool is_slow = false;         // Compressing a byte takes less time than sending it.
  bool can_lose_host = false;   // The board may not notice that the link has gone.
  bool can_lose_board = false;  // Nothing in the link notices that the board has.
};

// The agent's standard streams. Destroying it closes them and ends whatever carried them.
// Ctrl-C at the terminal does not reach the transport, so a run can end in order.
class Link {
 public:
  virtual ~Link() = default;
  virtual int from_agent() const = 0;
  virtual int to_agent() const = 0;
  // After the stream ended early: what the transport said on standard error, and how it ended.
  virtual std::string last_words() = 0;
  virtual Traits traits() const { return {}; }

  // An emulated board supplies its kernel's files. Others have none.
  virtual std::optional<std::filesystem::path> kernel_config() { return std::nullopt; }
  // Without `fetch`, only a vmlinux that is already on this machine.
  virtual std::optional<std::filesystem::path> vmlinux(bool /*fetch*/) { return std::nullopt; }
  // Likewise, a folder with the debug files of the modules that it loads.
  virtual std::optional<std::filesystem::path> modules(bool /*fetch*/) { return std::nullopt; }
};

struct Options {
  std::filesystem::path agents;  // Holds agent-NAME, for each of arch::agent_names().
  std::filesystem::path boards;  // The recipes of the emulated boards.
  Progress progress;             // What the user must wait for.
  Progress detail;               // For -v.
  // Asked while waiting. When it says yes, the wait ends with a Failure.
  std::function<bool()> interrupted;
  // On a terminal, a line that replaces the last one. Not set where there is no terminal.
  Progress status;
};

// Reaches `target` as -t spells it, uploads the right agent unless the board has it, and starts it.
// The first byte from from_agent() is the agent's. Throws Failure.
std::unique_ptr<Link> connect(const std::string& target, const Options& options);

// Throws the Failure for a target that is not well formed. It lists the forms.
[[noreturn]] void refuse_target(const std::string& target, const std::string& reason);

}  // namespace boardtap::link
