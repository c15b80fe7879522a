// The options of every subcommand that runs something on a board.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "cli/parser.h"
#include "session/run/session.h"

namespace boardtap::cli {

// Refuses all but a number from 1 to `most`.
uint32_t whole_number(const Parser& parser, const char* option, const std::string& text,
                      uint32_t most);

class RunOptions {
 public:
  explicit RunOptions(Parser& parser) : parser_(parser) {}

  // -G, -D and how errors count.
  void declare_for_script();
  // -c, -x, --push, -T, -s and where handlers run.
  void declare_for_run();
  // After parsing. `process` is the value of -p, where that names one. Throws Failure.
  void read(session::Options& options, const Text& process = {}) const;

 private:
  uint32_t buffer_size(const std::string& text) const;
  wire::RunOptions run_options() const;
  std::optional<compile::Engine> engine() const;

  Parser& parser_;
  Text command_;
  Text pid_;
  Text seconds_;
  Text buffer_;
  Text engine_;
  std::vector<std::string> globals_;
  std::vector<std::string> defines_;
  std::vector<std::string> pushed_;
  bool suppress_ = false;
  bool explain_ = false;
};

}  // namespace boardtap::cli
