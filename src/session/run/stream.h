// Follows a running script to its end, passing on its output and its messages.
#pragma once

#include "compile/ir/places.h"
#include "session/board/board.h"
#include "session/terminal/console.h"
#include "session/terminal/sink.h"

namespace boardtap::session {

class Recording;
struct ScriptReader;

// Call it after Agent::start(). `file` takes the script's output, unless it is null.
// `recording` is null unless the run makes one, and `reader` unless it has one. Returns the exit
// status.
int stream_run(Board& board, const compile::Places& places, Sink* file, Recording* recording,
               const ScriptReader* reader, Console& console);

}  // namespace boardtap::session
