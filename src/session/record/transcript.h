// The host's side of a recording that a standalone file makes.
#pragma once

#include <string>

#include "base/file.h"
#include "session/record/options.h"

namespace boardtap::session {

// What the standalone file passes on to whoever reads its recordings.
std::string recipe_of(const RecordOptions& options, const wire::RecordingPlan& plan);

// The recording that `boardtap record` would have made in its place, in memory. No descriptor if
// the file at `path` is not a transcript. Throws Failure.
Fd replay_transcript(const std::string& path);

}  // namespace boardtap::session
