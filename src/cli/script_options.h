// The options of every subcommand that reads a script or a probe point for a board.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "cli/parser.h"
#include "session/run/session.h"

namespace boardtap::cli {

class ScriptOptions {
 public:
  explicit ScriptOptions(Parser& parser) : parser_(parser) {}

  void declare();
  // Only those that name a board and its files.
  void declare_board();
  // After parsing. Throws Failure.
  session::Options read() const;

 private:
  Text target() const;
  void leave_out_features(session::BoardOptions& board) const;

  Parser& parser_;
  Text target_;
  Text remote_;
  Text architecture_;
  Text kernel_;
  Text sysroot_;
  std::vector<std::string> included_;
  std::vector<std::string> without_;
  session::Verbosity verbosity_;
};

// $BOARDTAP_TARGET, unless it is empty.
Text default_target();

// A script or a probe point that was given on the command line.
inline lang::Source inline_source(const std::string& text) { return {"<input>", text}; }

}  // namespace boardtap::cli
