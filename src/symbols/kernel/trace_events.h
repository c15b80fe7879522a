// The tracepoints that a kernel has.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "symbols/kernel/event_fields.h"
#include "symbols/kernel/kernel.h"

namespace boardtap::symbols {

struct TraceEvent {
  std::string system;
  std::string name;
  auto operator<=>(const TraceEvent&) const = default;  // NOLINT(modernize-use-nullptr)
};

// In order. They come from the board, or with no board from the vmlinux. Throws Failure.
std::vector<TraceEvent> trace_events(Kernel& kernel);

// From the board, or with no board from the vmlinux. None if that does not show them.
std::optional<std::vector<EventField>> recorded_fields(Kernel& kernel, const TraceEvent& event);

// A function that takes a pointer of the kernel's own, and then the tracepoint's arguments.
struct TracepointCarrier {
  const Symbol* function = nullptr;
  // If set, the function serves a whole class of events, and only those that perf has switched on.
  // That pointer is then this address for this one.
  std::optional<TextOffset> event;
};
// The best comes first.
std::vector<TracepointCarrier> tracepoint_carriers(Kernel& kernel, std::string_view name);

}  // namespace boardtap::symbols
