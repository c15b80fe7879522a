// The agent's side of `boardtap record`: passes ftrace's pages to the host as they are.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "agent/host/host.h"
#include "agent/sources/bpf/probes.h"

namespace boardtap::agent::record {

class Recorder {
 public:
  // Changes nothing that a script's probes could mind, and so comes before they are attached.
  static Result<std::unique_ptr<Recorder>> create(const wire::RecordingPlan& plan, Host& host,
                                                  Run& run);
  // Puts tracefs back, if finish() has not.
  virtual ~Recorder() = default;

  // Sets up the buffers, sends the description and the state, and turns the events on.
  virtual Status start() = 0;

  // Adds what to wait for, and gives the time by which deliver() must be called in any case.
  virtual int64_t watch(std::vector<int>& descriptors) = 0;
  virtual Status deliver() = 0;

  // What a script printed for `hit`.
  virtual void note(std::string_view text, Event& hit) = 0;
  // Has a flight recorder send what it holds, at the next deliver().
  virtual void save() = 0;
  // From `time` on, the time of day is `offset` ahead of CLOCK_MONOTONIC.
  virtual void step_clock(int64_t time, int64_t offset) = 0;

  // Turns the events off.
  virtual Status freeze() = 0;
  // Sends all that is left, and puts tracefs back.
  virtual Status finish() = 0;
};

}  // namespace boardtap::agent::record
