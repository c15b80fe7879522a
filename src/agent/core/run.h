// What the rest of the agent may ask of the run that is under way.
#pragma once

#include <cstdint>
#include <string>

#include "agent/core/assign.h"
#include "agent/vm/environment.h"
#include "base/clock.h"
#include "wire/plan/plan.h"

namespace boardtap::agent {

namespace unwind {
class Programs;
}

class Run : public Environment {
 public:
  // On CLOCK_MONOTONIC. They are set once the probes are live.
  struct Times {
    int64_t start = 0;
    int64_t deadline = kNever;  // Of -T.
    int64_t woke = 0;           // When this round of deliveries began.
  };
  const Times& times() const { return times_; }
  // The process of -c or -x, or 0.
  uint32_t target() { return static_cast<uint32_t>(startup(wire::Intrinsic::Target)); }

  // Runs a handler in the VM, and deals with its error.
  virtual void run_handler(const wire::Handler& handler, Event& hit) = 0;
  // Reports the error and counts it against the limit, which may stop the run.
  virtual void handler_failed(const wire::Handler& handler, const HandlerError& error) = 0;
  // Calls EventSource::catch_up() on every source, and gives the latest of their times.
  virtual Result<int64_t> catch_up() = 0;
  // True once exit() or an error has stopped the run. No later event is delivered.
  virtual bool stopping() const = 0;
  // Tells the user of events that were lost. The run's result is then not a success.
  virtual void lost(const std::string& message, const std::string& advice) = 0;
  // The same, for hits that found their buffer full.
  virtual void overran(uint64_t count, const std::string& advice) = 0;
  // As lost(), but a warning: the run can still succeed.
  virtual void missed(const std::string& message) = 0;
  virtual unwind::Programs& programs() = 0;
  // For -v.
  virtual void detail(const std::string& message) = 0;
  // Attaching and removing are slow under a wildcard. Returns false if the user wants to stop.
  virtual bool progress(uint32_t done, uint32_t total) = 0;
  virtual void removal_progress(uint32_t done, uint32_t total) = 0;

 protected:
  Times times_;
};

// "1 hit", "2 hits"
std::string counted(uint64_t count, const char* noun);

}  // namespace boardtap::agent
