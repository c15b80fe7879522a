// The agent's side of `boardtap profile`, and of the samples in `boardtap record`.
#pragma once

#include <memory>

#include "agent/sources/recorder/recorder.h"
#include "wire/protocol/recording.h"
#include "wire/stored/parts.h"

namespace boardtap::agent::profile {

// `events` records beside it, unless it is null. `plan` has a SamplingPlan.
std::unique_ptr<record::Recorder> make_sampler(const wire::RecordingPlan& plan,
                                               std::unique_ptr<record::Recorder> events, Host& host,
                                               Run& run);

}  // namespace boardtap::agent::profile
