// What the agent tries for `boardtap doctor`, beyond a board's Features.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <tuple>
#include <vector>

namespace boardtap::wire {

// The path of AskFile whose contents are the encoded Trials. With more after it, perf is tried too.
inline constexpr std::string_view kTrials = "trials:";

constexpr uint64_t pmu_key(uint32_t type, uint64_t config) { return uint64_t{type} << 32 | config; }

struct Trials {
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
  static auto fields(auto& s) {
    return std::tie(s.lockdown, s.is_in_container, s.has_kallsyms, s.shows_addresses, s.has_btf,
                    s.samples_clock, s.counts_cycles, s.samples_cycles, s.pmu_events);
  }
};

}  // namespace boardtap::wire
