// Turns the output of a script that boardtap wrote itself into what the user sees.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>

#include "base/result.h"
#include "wire/protocol/facts.h"

namespace boardtap::session {

struct ScriptReader {
  std::function<void(const wire::Facts&)> start;
  std::function<std::string(std::string_view)> read;
  std::function<bool()> has_ended;  // If so, the run is stopped.
  std::function<std::string()> finish;
  // After `finish`: says in the user's terms what the loss of this many hits has cost.
  std::function<Error(uint64_t)> describe_loss;
  bool needs_whole_output = false;  // The -c command's then goes to standard error.
};

}  // namespace boardtap::session
