// The values that the VM shares with the rest of the agent.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "wire/plan/plan.h"

namespace boardtap::agent {

// A number or a string. The bytecode knows which, and the other field stays 0 or empty.
struct Value {
  int64_t number = 0;
  std::string text;
  bool operator==(const Value&) const = default;
};

using Key = std::vector<Value>;  // Empty for a scalar.

// Some samples of a statistic, summed up.
struct Samples {
  int64_t count = 0;
  int64_t sum = 0;
  int64_t min = 0;
  int64_t max = 0;
  std::vector<int64_t> buckets;  // Those of each of the global's histograms, one after another.
};

// Why a handler stopped.
struct HandlerError {
  std::string message;  // What `catch` gives the script.
  std::string advice;
  wire::Place place = wire::kNoPlace;
};

}  // namespace boardtap::agent
