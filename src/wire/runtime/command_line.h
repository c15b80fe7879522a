// Reads a -c command, to start it with as little of a shell in the way as its text allows.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/result.h"

namespace boardtap::wire {

struct CommandLine {
  // The arguments, if the command is plain words and quotes. Otherwise it is `script`.
  std::vector<std::string> words;
  // For `sh -c`. A single command is given an `exec`, so that it keeps the shell's process id.
  std::string script;
  // The program of a single command, unless only the shell can tell which it is.
  std::optional<std::string> program;
};

Result<CommandLine> parse_command_line(std::string_view text);

}  // namespace boardtap::wire
