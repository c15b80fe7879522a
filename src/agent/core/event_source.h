// The one interface of everything that brings events into a run. agent/run/sources.cc lists them.
#pragma once

#include <sys/resource.h>

#include <cstdint>
#include <memory>
#include <string_view>
#include <vector>

#include "agent/core/run.h"
#include "agent/vm/vm.h"
#include "wire/protocol/messages.h"

namespace boardtap::agent {

class Command;
class Host;

// A run calls these in the order given here. The destructor undoes whatever is left.
// Sources open, prepare, stop, detach and finish in the order of the table in sources.cc. They
// start, deliver, flush and are destroyed in reverse, so hits come before the timers that see them.
class EventSource {
 public:
  EventSource() = default;
  EventSource(const EventSource&) = delete;
  EventSource& operator=(const EventSource&) = delete;
  virtual ~EventSource() = default;

  // Once every source is open, and before the begin probes.
  virtual Status prepare() { return ok(); }
  // After the begin probes: lets handlers run. The time of day is `clock_offset` ahead of
  // CLOCK_MONOTONIC.
  virtual Status start(int64_t /*clock_offset*/) { return ok(); }

  // Adds what to wait for, and gives the time by which deliver() must be called in any case.
  virtual int64_t watch(std::vector<int>& descriptors) = 0;
  // Passes on the events so far, in time order: to their handlers, or to the host.
  virtual Status deliver() = 0;
  // When -T, Ctrl-C or the command's end is about to stop the run: delivers what was due by `last`.
  virtual Status flush(int64_t /*last*/) { return ok(); }

  // Turns the events off, delivers those that came before and reports losses. For Ctrl-C, -T or the
  // command's end, Run::stopping() is still false, or they would count as too late.
  virtual Status stop() { return ok(); }
  // After the command has ended, and before the end probes.
  virtual Status detach() { return ok(); }
  // After the end probes.
  virtual Status finish() { return ok(); }
  // Adds to the warnings that close the run.
  virtual void report() {}

  // The rest may be called at any time, and all but the first from inside a handler.

  // Before a handler that runs between hits: brings the VM up to this moment, which it returns as
  // CLOCK_MONOTONIC. It waits for running handlers, so one call should serve every tick that is
  // due. 0 from a source that holds no hits back.
  virtual Result<int64_t> catch_up() { return int64_t{0}; }
  // From `time` on, the time of day is `offset` ahead of CLOCK_MONOTONIC.
  virtual Status step_clock(int64_t /*time*/, int64_t /*offset*/) { return ok(); }
  // Whether it has probes in the kernel or in programs. Such sources are destroyed first.
  virtual bool has_probes() const { return false; }
  // How many hits have found their buffer full so far.
  virtual uint64_t dropped() const { return 0; }
  // Whether handlers in the kernel have had over half of the board's CPU time since the last call.
  virtual bool takes_most_time(int64_t /*now*/) { return false; }
  // What a script printed for `hit`.
  virtual void note_output(std::string_view /*text*/, Event& /*hit*/) {}
  // Has a flight recorder send what it holds, at the next deliver().
  virtual void save() {}
};

// The longest that a hit may wait in a buffer that is not full enough to wake the agent.
inline constexpr int64_t kDeliveryPeriod = 50 * kMillisecond;

// The agent must keep up with the programs whose events it reads, or that wait while it works.
inline void raise_priority() { ::setpriority(PRIO_PROCESS, 0, -15); }

// What a source is opened with. All that it refers to outlives the source.
struct SourceContext {
  const wire::Plan& plan;
  const wire::RunOptions& options;
  Host& host;
  Vm& vm;
  Run& run;
  Command* command;  // That of -c, which is forked and has yet to call execve. Or null.
};

// Null if the run has no use for the source.
using OpenedSource = Result<std::unique_ptr<EventSource>>;
inline OpenedSource no_source() { return std::unique_ptr<EventSource>(); }

}  // namespace boardtap::agent
