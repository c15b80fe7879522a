// What the host asks the agent to record and to sample. The results come back as
// wire/stored/parts.h.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace boardtap::wire {

struct ChosenEvent {
  std::string name;  // "sched/sched_switch"
  std::string filter;
  bool optional = false;  // No one named it, so the run goes on if the kernel refuses it.
};

struct SamplingPlan {
  enum class Source : uint8_t { Best, Timer, Pmu };  // Best is the PMU's event, if that works.

  Source source = Source::Best;
  uint32_t type = 0;  // The PMU's event, as in perf_event_attr. Zeros are its cycles.
  uint64_t config = 0;
  uint32_t frequency = 0;
  uint64_t period = 0;      // In place of a frequency.
  uint32_t stack_size = 0;  // How much of a program's stack to copy. 0 takes no stacks.
  bool off_cpu = false;
  bool follows_target = false;   // If the run has one.
  bool is_alone = false;         // No events are recorded beside the samples.
  bool copies_kallsyms = false;  // There is no host to name the kernel's addresses.
};

struct RecordingPlan {
  std::vector<ChosenEvent> events;
  std::vector<std::string> functions;  // Patterns, as ftrace takes them.
  std::vector<std::string> graphs;
  uint32_t graph_depth = 0;  // 0 for no limit.
  bool markers = false;
  bool flight = false;
  bool target_only = false;
  std::string clock = "mono";
  uint32_t buffer_size = 0;  // For each CPU. 0 leaves it to the agent.
  // Of /proc/kallsyms, the host needs only the lines of _stext and of modules.
  bool host_has_symbols = false;
  std::optional<SamplingPlan> sampling;

  bool needs_top_level() const { return markers || !graphs.empty(); }
};

}  // namespace boardtap::wire
