// Sets up ftrace's buffers to record what a plan asks for.
#pragma once

#include "agent/core/run.h"
#include "agent/kernel/instance.h"
#include "agent/sources/recorder/board_files.h"
#include "agent/sources/recorder/thread_filter.h"
#include "wire/protocol/recording.h"

namespace boardtap::agent::recorder {

// Each instance has been made, is not recording, and has no stream open yet.
struct TraceSetup {
  const linux::Tracefs& tracefs;
  const wire::RecordingPlan& plan;
  Run& run;
  ThreadFilter& thread_filter;  // Is given the filtering by thread that the kernel cannot do.

  // Tracepoints and the function tracer.
  Status set_up_own(const Instance& own) const;
  // Markers and the function-graph tracer.
  Status set_up_top_level(const Instance& top, const Instance& own) const;
  // Once births are being watched, has the filter start from the target's threads.
  Status name_target() const;
  // The files that it takes to decode them all.
  Status describe(BoardFiles& files) const;
};

}  // namespace boardtap::agent::recorder
