// The command line of a standalone file, which is much like staprun's.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "base/result.h"
#include "wire/protocol/standalone.h"

namespace boardtap::standalone {

struct Settings {
  std::string command_line;
  std::optional<std::string> answer;  // To --help or --version, in place of a run.
  std::string output;                 // Empty for standard output.
  uint64_t size_limit = 0;            // Of one file, or 0.
  uint64_t max_files = 0;
  bool may_overwrite = false;
  bool is_daemon = false;
  bool is_verbose = false;
  bool hides_warnings = false;
};

// Applies to `built.start` what concerns the run itself.
Result<Settings> read_settings(int argc, char** argv, wire::Standalone& built);

}  // namespace boardtap::standalone
