// Tells an agent that died of a signal from a link that failed.
#pragma once

#include <optional>
#include <string>

#include "base/result.h"

namespace boardtap::session {

// From what the link said last. None unless that shows a signal. The advice has a note a line.
std::optional<Error> agent_death(const std::string& target, const std::string& last_words);

}  // namespace boardtap::session
