// What the command line says of a recording.
#pragma once

#include <string>
#include <vector>

#include "session/record/events.h"
#include "wire/protocol/recording.h"

namespace boardtap::session {

struct RecordOptions {
  std::vector<EventPattern> events;
  wire::RecordingPlan plan;        // Without its events.
  std::string sampled_event;       // The name of the PMU's event in `plan.sampling`.
  bool has_sampling_rate = false;  // The user gave one.
  bool has_script = false;
  bool lists_events = false;  // In place of recording them.
  std::string path;
  bool may_overwrite = false;
  std::string writer;
  std::string command_line;
};

}  // namespace boardtap::session
