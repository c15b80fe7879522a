// The board of one command: its link, its agent, and what is known of its kernel.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "compile/compile.h"
#include "link/link.h"
#include "session/board/agent.h"
#include "session/board/kernel_config.h"
#include "session/terminal/console.h"
#include "symbols/kernel/kernel.h"
#include "wire/protocol/facts.h"

namespace boardtap::session {

struct BoardOptions {
  std::optional<std::string> target;  // -t
  std::string architecture;           // -a
  std::string kernel;                 // -r
  std::string sysroot;                // --sysroot
  std::vector<bool wire::Features::*> without;
  bool without_debug_files = false;
  bool without_btf = false;
  std::vector<std::string> pushed;  // --push
  std::string command;              // -c
  uint32_t pid = 0;                 // -x
  bool is_target_implied = false;   // By the environment.
};

// Throws Failure unless they are those of root on an ARM board. `what` is a plural that needs it.
void check_is_root_on_arm(const wire::Facts& facts, const std::string& target, const char* what);
// Throws Failure if a login and a kernel with these facts cannot run kernel probes.
void check_can_probe(const wire::Facts& facts, const std::string& target);

// Throws Failure if lockdown is why the kernel refuses tracing.
void check_not_locked_down(Agent& agent, const std::string& target);

inline constexpr const char* kAskTheDoctor =
    "'boardtap doctor' checks everything that boardtap needs";

// It connects no sooner than it must, since a board may have to boot.
class Board {
 public:
  // Checks what it can without connecting. Unless `must_connect`, -a or -r with no target
  // describes a board that is not at hand.
  Board(BoardOptions options, bool must_connect, Console& console);

  const std::string& target() const { return target_; }
  bool is_absent() const { return absent_; }
  Agent& agent();
  bool has_slow_link() const { return link_ && link_->traits().is_slow; }
  symbols::Kernel& kernel();
  compile::Board for_compiler();
  // The text of the kernel's .config. The board must be connected, or absent.
  std::optional<std::string> read_config();
  // As an emulated board does for its own kernel. It must be connected.
  bool supplies_kernel_files() { return link_->kernel_config().has_value(); }

 private:
  void connect();
  void check_architecture() const;
  symbols::KernelSources sources_on_host() const;
  std::string config_value(const std::string& option);

  BoardOptions options_;
  std::string target_;
  bool absent_;
  Console& console_;
  std::unique_ptr<link::Link> link_;
  std::unique_ptr<Agent> agent_;
  wire::Facts facts_;
  std::unique_ptr<symbols::Kernel> kernel_;
  std::optional<KernelConfig> config_;
};

}  // namespace boardtap::session
