// The limits of a run, which -D sets under SystemTap's names.
#pragma once

#include <cstdint>

namespace boardtap::wire {

struct Limits {
  uint32_t actions = 1000;                 // MAXACTION
  uint32_t interruptible_actions = 10000;  // MAXACTION_INTERRUPTIBLE: begin, end and error.
  uint32_t nesting = 10;                   // MAXNESTING
  uint32_t string_size = 512;              // MAXSTRINGLEN, counting the closing NUL.
  uint32_t map_entries = 2048;             // MAXMAPENTRIES
  uint32_t errors = 0;                     // MAXERRORS: handler errors that a run survives.
  uint32_t active_returns = 0;             // KRETACTIVE. 0 lets the agent choose.
  uint32_t buffer_size = 0;                // Bytes of records per CPU. 0 lets the agent choose.
  uint32_t trace_self = 0;                 // TRACE_SELF: no hit is left out for being the agent's.
  uint32_t no_overload = 0;                // STP_NO_OVERLOAD: a run that swamps the board goes on.
  int32_t histogram_elision = 2;  // HIST_ELISION: empty rows kept around a `~`. -1 keeps all.
  bool suppress_handler_errors = false;
  bool survives_errors() const { return errors > 0 || suppress_handler_errors; }
};

}  // namespace boardtap::wire
