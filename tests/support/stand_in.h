// Shell scripts in place of the agents, to test how an agent gets onto a board.
#pragma once

#include <string>

#include "link/link.h"
#include "support/paths.h"

namespace boardtap::test {

class StandIns {
 public:
  StandIns();

  const link::Options& options() const { return options_; }

  struct Visit {
    std::string agent;   // The one that ran: "armv5", "armv7", "arm64" or "host".
    std::string path;    // Where it was on the board.
    std::string detail;  // What -v would show.
  };

  // Connects, and checks that bytes of every value pass both ways, with none added or lost.
  Visit visit(const std::string& target) const;
  // The message and notes of the Failure that connecting gives.
  std::string refusal(const std::string& target) const;

 private:
  Scratch agents_;
  link::Options options_;
};

// Sets a variable in this process's environment for as long as it lives.
class Variable {
 public:
  Variable(const char* name, const std::string& value);
  Variable(const Variable&) = delete;
  Variable& operator=(const Variable&) = delete;
  ~Variable();

 private:
  const char* name_;
  std::optional<std::string> before_;
};

}  // namespace boardtap::test
