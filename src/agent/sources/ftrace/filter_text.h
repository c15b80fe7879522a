// Spells a probe's filter as ftrace wants it. What ftrace cannot test is taken to be true.
#pragma once

#include <string>

#include "agent/kernel/own_processes.h"
#include "agent/sources/ftrace/layout.h"
#include "linux/event_format.h"
#include "wire/plan/capture_plan.h"

namespace boardtap::agent::ftrace {

inline constexpr const char* kEveryHit = "common_pid >= 0";
inline constexpr const char* kNoHit = "common_pid < 0";

struct FilterContext {
  const wire::CaptureProbe& probe;
  const OwnProcesses& own;  // None of which is the target.
  // The event's fields. Null for one that has only those common to all events.
  const linux::EventFormat* format = nullptr;
  const Layout* layout = nullptr;
};

// Empty if every hit passes.
std::string filter_text(const FilterContext& context);

// Whether it passes only hits of target().
bool is_target_only(const wire::HitFilter& filter);

}  // namespace boardtap::agent::ftrace
