// Finds the program behind a -c command, before anything runs.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/result.h"

namespace boardtap::agent {

struct Program {
  std::string path;
  std::vector<std::string> arguments;  // From argv[0].
};

Result<Program> find_program(const std::string& command);

// The executable file that the shell would run for a name with no slash.
std::optional<std::string> search_path(const std::string& name);

}  // namespace boardtap::agent
