// Finds what a board can do by trying it, or what a kernel could do by its configuration.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "session/board/board.h"
#include "session/terminal/console.h"

namespace boardtap::session {

struct Finding {
  enum class State : uint8_t { Works, Missing, Unknown };

  std::string name;
  std::string purpose;
  bool is_essential = false;  // Without it, no kernel probe runs.
  State state = State::Unknown;
  std::string detail;
  // What would mend it: lines for the kernel's .config, and something to do.
  std::vector<std::string> config;
  std::string action;
};

struct Diagnosis {
  std::string target;  // Empty with no board.
  std::string machine;
  std::string release;
  std::string build_id;
  std::vector<Finding> findings;
};

// With -r and no target, it reads that kernel's files. Throws Failure.
Diagnosis diagnose(const BoardOptions& options, Console& console);

}  // namespace boardtap::session
