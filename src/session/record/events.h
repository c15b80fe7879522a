// From the names, wildcards, presets and filters of `record -e` to a kernel's tracepoints.
#pragma once

#include <string>
#include <vector>

#include "wire/protocol/recording.h"

namespace boardtap::session {

struct EventPattern {
  std::string name;  // A preset, SYSTEM:EVENT, or either half alone. Halves can hold * and ?.
  std::string filter;
};

// Each of `lists` is "NAME,NAME... [if FILTER]". `filter` must hold as well, for all of them.
// Throws Failure.
std::vector<EventPattern> parse_event_lists(const std::vector<std::string>& lists,
                                            const std::string& filter);

// `available` is tracefs's available_events. Throws Failure for a pattern that matches nothing.
std::vector<wire::ChosenEvent> choose_events(const std::vector<EventPattern>& patterns,
                                             const std::string& available);

// "scheduling, interrupts, ..."
std::string preset_names();

}  // namespace boardtap::session
