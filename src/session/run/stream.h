// Follows a running script to its end, passing on its output and its messages.
#pragma once

#include "compile/ir/places.h"
#include "session/board/board.h"
#include "session/terminal/console.h"
#include "session/terminal/sink.h"

namespace boardtap::session {

class Recording;

// Turns the output of a script that boardtap wrote itself into what the user sees.
struct ScriptReader {
  std::function<void(const wire::Facts&)> start;
  std::function<std::string(std::string_view)> read;
  std::function<bool()> has_ended;  // If so, the run is stopped.
  std::function<std::string()> finish;
  // After `finish`: says in the user's terms what the loss of this many hits has cost.
  std::function<Error(uint64_t)> describe_loss;
  bool needs_whole_output = false;  // The -c command's then goes to standard error.
};

// Call it after Agent::start(). `file` takes the script's output, unless it is null.
// `recording` is null unless the run makes one, and `reader` unless it has one. Returns the exit
// status.
int stream_run(Board& board, const compile::Places& places, Sink* file, Recording* recording,
               const ScriptReader* reader, Console& console);

}  // namespace boardtap::session
