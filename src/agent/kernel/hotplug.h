// Sees CPUs come on line, gives them their perf events again, and tells of the time between.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "agent/core/monitor.h"
#include "base/result.h"

namespace boardtap::agent {

class CpuEvents;
class Run;

// A run has one. It does nothing until there is a CpuEvents to follow.
class Hotplug final : public Monitor {
 public:
  Hotplug() { current_ = this; }
  ~Hotplug() { current_ = nullptr; }

  // Before the events are opened.
  static void follow(CpuEvents& events);
  static void forget(CpuEvents& events);

  void check() override;
  // Takes a last look and reports. No event is opened after it.
  void finish(Run& run);
  // What it would report so far. Empty if no CPU has come on line.
  std::string gaps() const;

 private:
  struct Cpu {
    Fd clock;  // An event that dies with the others. None while the CPU is off line.
    int64_t opened_at = 0;
    int64_t covered_until = 0;  // Up to then, its events were open or it was off line.
  };

  void start(uint32_t cpus);
  bool revive(uint32_t number);

  static inline Hotplug* current_ = nullptr;
  std::vector<CpuEvents*> followed_;
  std::vector<Cpu> cpus_;
  bool has_unannounced_ = false;  // A CPU has changed with no write to its file in sysfs.
  uint32_t returns_ = 0;
  int64_t gap_ = 0;
  std::string missed_;  // What the gaps lack.
  std::optional<Error> failure_;
};

}  // namespace boardtap::agent
