// Takes one script from its text to the end of its run.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "compile/compile.h"
#include "session/board/board.h"
#include "session/terminal/console.h"
#include "wire/protocol/messages.h"

namespace boardtap::session {

struct RecordOptions;
struct ScriptReader;
struct StandaloneOptions;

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
  std::shared_ptr<const RecordOptions> recording;       // For `record`, which may have no script.
  std::shared_ptr<const ScriptReader> reader;           // For `syscalls`.
  std::shared_ptr<const StandaloneOptions> standalone;  // For `build`: the run goes into a file.
};

// Reports every failure itself, and returns the exit status.
int execute(Options options);

}  // namespace boardtap::session
