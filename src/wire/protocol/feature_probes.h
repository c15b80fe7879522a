// The feature probes that `boardtap doctor` runs, beyond those for a board's Features.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace boardtap::wire {

// Answered by FeatureProbes, which are all false unless the agent is root on an ARM board.
struct AskFeatureProbes {
  bool tries_perf = false;
};

constexpr uint64_t pmu_key(uint32_t type, uint64_t config) { return uint64_t{type} << 32 | config; }

struct FeatureProbes {
  std::string lockdown;  // "none [integrity] confidentiality", or empty if the kernel has none.
  bool is_in_container = false;
  bool has_kallsyms = false;
  bool shows_addresses = false;
  bool has_btf = false;
  bool samples_clock = false;
  bool counts_cycles = false;
  bool samples_cycles = false;
  std::vector<uint64_t> pmu_events;  // Of perf's named ones, each that the PMU has: see pmu_key().

  bool is_locked_down() const { return lockdown.find("[confidentiality]") != std::string::npos; }
};

}  // namespace boardtap::wire
