// Takes one script from its text to the end of its run.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "compile/compile.h"
#include "session/board/board.h"
#include "session/record/options.h"
#include "session/run/stream.h"
#include "session/terminal/console.h"
#include "wire/protocol/messages.h"

namespace boardtap::session {

struct RunScript {};

// For `build`: the run goes into a file.
struct StandaloneOptions {
  std::string path;
  std::string version;
  std::vector<std::string> described;  // -d: programs whose tables it is to hold.
  uint32_t cpus = 0;                   // The most that a board may have, or 0 to go by the kernel.
  uint64_t size_limit = 0;             // Of a recording.
  std::optional<RecordOptions> recording;  // If the file is a recorder.
};

// RecordOptions is for `record` and `profile`, which need no script. ScriptReader is for
// `syscalls`.
using Mode = std::variant<RunScript, RecordOptions, ScriptReader, StandaloneOptions>;

// How far to go.
enum class Goal : uint8_t { List, ListVariables, Parse, Analyze, Compile, Run };

struct Options {
  Goal goal = Goal::Run;
  compile::Request request;  // Without its library.
  std::vector<std::string> included;
  BoardOptions board;
  wire::RunOptions run;
  std::vector<std::string> pushed;
  std::optional<std::string> output;
  uint32_t buffer_size = 0;
  bool explain = false;
  Verbosity verbosity;
  Mode mode;
};

// Reports every failure itself, and returns the exit status.
int execute(Options options);

}  // namespace boardtap::session
