// Runs the feature probes that only `boardtap doctor` and error messages need.
#pragma once

#include "wire/protocol/feature_probes.h"

namespace boardtap::agent {

// It needs root, and samples only the agent itself.
wire::FeatureProbes run_feature_probes(bool tries_perf);

}  // namespace boardtap::agent
