// Finds the program behind a -c command, before anything runs.
#pragma once

#include <string>
#include <vector>

#include "base/result.h"

namespace boardtap::agent {

struct Program {
  std::string path;
  std::vector<std::string> arguments;  // From argv[0].
};

Result<Program> find_program(const std::string& command);

}  // namespace boardtap::agent
